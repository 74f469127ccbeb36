// Moves the bytes of one group's one-sided calls, a chunk at a time. The engine that is to store a chunk asks for it
// and names the buffer, so a link never carries bytes that have nowhere to go. Lanes take turns, chunk by chunk.
import type { Failure } from "../../../proto/api.js";
import { toFailure } from "../../../proto/errors.js";
import type { Pull, Pulled, Remote, Span } from "../../../proto/internal.js";
import type { LocalSpan } from "../../memory/region.js";
import type { GroupPeers } from "../peers.js";
import { GONE, Memory, type Finish } from "./memory.js";
import { Staging } from "./staging.js";

/** Bytes of some rank, which its engine finds by `source`. */
export type Origin = Pick<Pull, "rank" | "offset" | "source">;

/** Fills `into`. */
export interface Part {
  readonly from: Origin | Memory;
  readonly into: Memory;
}

/** Finds the bytes that a Pull asks for, or says why not. */
export type Finder = (origin: Origin, length: number) => Memory | Failure;

interface Flow {
  readonly parts: readonly Part[];
  readonly finished: Finish;
  /** The next chunk. */
  index: number;
  offset: number;
  running: number;
  error?: Failure | undefined;
}

const isIssued = ({ parts, index, error }: Flow): boolean => error !== undefined || index === parts.length;

export class Mover {
  /** Apart, so that no buffer ever waits for one of its own kind at another engine. */
  private readonly inbound: Staging;
  private readonly outbound: Staging;
  /** For what needs no other engine, and so outlasts the group's end. */
  readonly local: Staging;
  private readonly lanes = new Map<string, Flow[]>();
  private readonly pulls = new Map<number, Finish>();
  private pulled = 0;
  private error: Failure | undefined;

  constructor(
    private readonly peers: GroupPeers,
    private readonly find: Finder,
    failed: (error: unknown) => void,
  ) {
    this.inbound = new Staging(peers.tuning, failed);
    this.outbound = new Staging(peers.tuning, failed);
    this.local = new Staging(peers.tuning, failed);
  }

  /** The parts must all come from one place. `finished` is called once nothing more will be stored. */
  run(lane: string, all: readonly Part[], finished: Finish): void {
    const parts = all.filter(({ into }) => into.length > 0);
    if (parts.length === 0) return finished();
    const near = this.isNear(parts[0]!.from);
    const key = near ? `near ${lane}` : lane;
    const flow = { parts, finished, index: 0, offset: 0, running: 0, error: undefined };
    const waiting = this.lanes.get(key);
    if (waiting) return void waiting.push(flow);
    this.lanes.set(key, [flow]);
    this.takeTurn(key, near ? this.local : this.inbound);
  }

  onPull(engine: number, pull: Pull): void {
    const { peers, outbound } = this;
    const { id, buffer: credit } = pull;
    if (!credit || credit.length > peers.tuning.chunkBytes || outbound.waiting > peers.count * peers.tuning.window) {
      throw new RangeError("a pull came for no buffer");
    }
    const { segment: region, offset, length } = credit;
    outbound.take((whole) => {
      if (!whole) return;
      const buffer = { region: whole.region, offset: whole.offset, length };
      this.load(pull, buffer, (error) => {
        if (this.error) return;
        try {
          if (!error) peers.peer(engine).link?.write(buffer, { region, offset, length }, () => outbound.give(buffer));
        } catch (unpinned) {
          error = toFailure(unpinned);
        }
        if (error) outbound.give(buffer);
        this.send(engine, { $case: "pulled", pulled: { id, error } });
      });
    });
  }

  onPulled({ id, error }: Pulled): void {
    const done = this.pulls.get(id);
    this.pulls.delete(id);
    done?.(error);
  }

  /** Stops all that involves another engine, which may still write to the buffers that it was given. */
  end(error: Failure): void {
    this.error ??= error;
    this.inbound.close();
    this.outbound.close();
    for (const id of this.pulls.keys()) this.onPulled({ id, error });
  }

  private isNear(from: Part["from"]): boolean {
    return from instanceof Memory || this.peers.layout.engineOf[from.rank] === this.peers.self;
  }

  /** A lane asks for one buffer at a time, and then goes to the back of the line. */
  private takeTurn(key: string, staging: Staging): void {
    staging.take((buffer) => {
      const flows = this.lanes.get(key)!;
      if (!buffer) {
        this.lanes.delete(key);
        for (const flow of flows) this.settle(flow, this.error ?? GONE);
        return;
      }
      const flow = flows[0]!;
      // One that has failed was settled then.
      if (flow.error) staging.give(buffer);
      else this.moveChunk(flow, staging, buffer);
      if (isIssued(flow)) flows.shift();
      if (flows.length > 0) this.takeTurn(key, staging);
      else this.lanes.delete(key);
    });
  }

  private moveChunk(flow: Flow, staging: Staging, whole: LocalSpan): void {
    const { offset } = flow;
    const { from, into } = flow.parts[flow.index]!;
    const buffer = { region: whole.region, offset: whole.offset, length: Math.min(whole.length, into.length - offset) };
    flow.offset += buffer.length;
    if (flow.offset === into.length) {
      flow.index++;
      flow.offset = 0;
    }
    flow.running++;
    const over: Finish = (error) => {
      flow.error ??= error;
      staging.give(buffer);
      if (--flow.running === 0 && isIssued(flow)) flow.finished(flow.error);
    };
    const store: Finish = (error) => (error || flow.error ? over(error) : into.move("store", buffer, offset, over));
    if (from instanceof Memory) return from.move("load", buffer, offset, store);
    const origin = { rank: from.rank, offset: from.offset + offset, source: from.source };
    if (staging === this.local) this.load(origin, buffer, store);
    else this.pull(origin, buffer, store);
  }

  /** For a flow that will get no more buffers. */
  private settle(flow: Flow, error: Failure): void {
    if (isIssued(flow)) return;
    flow.error = error;
    if (flow.running === 0) flow.finished(error);
  }

  private load(origin: Origin, buffer: LocalSpan, done: Finish): void {
    const found = this.find(origin, buffer.length);
    if (found instanceof Memory) found.move("load", buffer, 0, done);
    else done(found);
  }

  private pull({ rank, offset: start, source }: Origin, buffer: LocalSpan, done: Finish): void {
    const id = this.pulled++;
    const engine = this.peers.layout.engineOf[rank]!;
    this.pulls.set(id, done);
    this.peers.peer(engine).whenSettled((link) => {
      if (!link || this.error) return;
      let granted: Span;
      try {
        granted = link.grant(buffer);
      } catch (unpinned) {
        // Thrown from here, it would take with it whatever else has waited for the link.
        return this.onPulled({ id, error: toFailure(unpinned) });
      }
      const credit = { segment: granted.region, offset: granted.offset, length: granted.length };
      this.send(engine, { $case: "pull", pull: { id, buffer: credit, rank, offset: start, source } });
    });
  }

  private send(engine: number, body: Remote["body"]): void {
    this.peers.send(engine, { $case: "remote", remote: { body } });
  }
}
