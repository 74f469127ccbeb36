// Moves the bytes of one group's sends and one-sided calls. The receiving engine takes its staging first, and only then
// sends a Pull. A sender therefore always has a ready receiver, and a link never carries bytes that have nowhere to go.
import { ErrorCode, type Failure } from "../../common/api.js";
import type { Abandon, Pull } from "../../common/agents/internal.js";
import { MAX_TRANSFER_BYTES } from "../links/link.js";
import { Copy, type Flow, type Pace } from "../plane/copy.js";
import type { Fault } from "../plane/plane.js";
import { MAX_HOLDERS } from "../plane/share.js";
import { GONE, Memory } from "./memory.js";
import type { GroupPeers } from "./peers.js";

export type Finish = (error?: Failure) => void;

/** Names bytes of some rank. That rank's engine looks them up by `source`. */
export type Origin = Pick<Pull, "rank" | "offset" | "source">;

/** One source, and the buffer that it fills. */
export interface Part {
  readonly from: Origin | Memory;
  readonly into: Memory;
}

export interface TransferHandler {
  /** Finds the bytes that a Pull asks for, or says why not. */
  find(origin: Origin, length: number): Memory | Failure;
  /** Must end the group. */
  failed(fault: Fault): void;
}

type Stop = (error: Failure) => void;

interface Job {
  readonly parts: readonly Part[];
  readonly finished: Finish;
  started: number;
  running: number;
  error?: Failure | undefined;
}

/** Jobs that start in order. A queue runs only a few copies at once, so that other queues make progress too. */
interface CopyQueue {
  readonly jobs: Set<Job>;
  copies: number;
  bytes: number;
  filling: boolean;
}

/** Copies in flight per queue. `least` keeps a link busy between large copies, and `most` bounds small ones. */
const QUEUE_COPIES = { least: 2, most: 16 };
/** A copy holds staging that others may be waiting for, so a longer part is split into several copies. */
export const MAX_COPY_BYTES = 32 * 2 ** 20;

/** A copy uses one slot per pass and a collective uses three, so a long copy can afford larger chunks. */
const paceFor = (length: number, pace: Pace): Pace =>
  length < 16 * pace.chunkBytes ? pace : { ...pace, chunkBytes: Math.min(2 * pace.chunkBytes, MAX_TRANSFER_BYTES) };

function* split({ from, into }: Part): Generator<Part> {
  for (let at = 0; at < into.length; at += MAX_COPY_BYTES) {
    const length = Math.min(MAX_COPY_BYTES, into.length - at);
    const slice = from instanceof Memory ? from.slice(at, length) : { ...from, offset: from.offset + at };
    yield { from: slice, into: into.slice(at, length) };
  }
}

export class Transfers {
  private readonly queues = new Map<string, CopyQueue>();
  /** This engine's halves of copies with other engines, by the id of their Pull. */
  private readonly halves = new Map<number, { engine: number; stop: Stop }>();
  private pulled = 0;
  /** How many of the halves are sends. The receiver holds staging for each, which bounds the count. */
  private sending = 0;
  private error: Failure | undefined;

  constructor(
    private readonly peers: GroupPeers,
    private readonly handler: TransferHandler,
  ) {}

  /** Queues the parts under `key`. `finished` is called once nothing more will be stored, possibly at once. */
  run(key: string, all: readonly Part[], finished: Finish): void {
    const parts = all.flatMap((part) => [...split(part)]);
    if (parts.length === 0) return finished();
    const queue = this.queues.get(key) ?? { jobs: new Set(), copies: 0, bytes: 0, filling: false };
    this.queues.set(key, queue);
    queue.jobs.add({ parts, finished, started: 0, running: 0 });
    this.fill(key, queue);
  }

  /** Copies within this engine. No other engine is involved, so this works after the group has ended. */
  copy(from: Memory, into: Memory, done: Finish): void {
    this.prepare(from, into, done).start();
  }

  onPull(engine: number, pull: Pull): void {
    const { id, length } = pull;
    const { peers, halves } = this;
    if (id % peers.count !== engine || halves.has(id) || length === 0 || this.sending > 2 * peers.count * MAX_HOLDERS) {
      throw new RangeError("a frame held a bad pull");
    }
    if (this.error) return;
    const found = this.handler.find(pull, length);
    if (!(found instanceof Memory)) return peers.send(engine, { $case: "abandon", abandon: { id, error: found } });
    this.sending++;
    this.runHalf(engine, id, found, undefined, () => this.sending--);
  }

  onAbandon(engine: number, { id, error }: Abandon): void {
    const half = this.halves.get(id);
    if (half?.engine !== engine) return;
    this.halves.delete(id);
    half.stop(error ?? GONE);
  }

  /** Stops every copy that involves another engine. */
  end(error: Failure): void {
    this.error ??= error;
    for (const { stop } of [...this.halves.values()]) stop(error);
  }

  private fill(key: string, queue: CopyQueue): void {
    if (queue.filling) return;
    const { window, chunkBytes } = this.peers.tuning;
    const hasRoom = (): boolean =>
      queue.copies < (queue.bytes < window * chunkBytes ? QUEUE_COPIES.most : QUEUE_COPIES.least);
    queue.filling = true;
    for (const job of queue.jobs) {
      while (queue.jobs.has(job) && hasRoom()) this.startPart(key, queue, job);
      if (queue.jobs.has(job)) break;
    }
    queue.filling = false;
    if (queue.copies === 0) this.queues.delete(key);
  }

  private startPart(key: string, queue: CopyQueue, job: Job): void {
    const { from, into } = job.parts[job.started++]!;
    if (job.started === job.parts.length) queue.jobs.delete(job);
    const count = (change: number): void => {
      job.running += change;
      queue.copies += change;
      queue.bytes += change * into.length;
    };
    count(1);
    this.fetch(from, into, (error) => {
      count(-1);
      if ((job.error ??= error)) queue.jobs.delete(job);
      if (job.running === 0 && !queue.jobs.has(job)) job.finished(job.error);
      this.fill(key, queue);
    });
  }

  private fetch(from: Part["from"], into: Memory, done: Finish): void {
    if (from instanceof Memory) return this.copy(from, into, done);
    const { peers } = this;
    const engine = peers.layout.engineOf[from.rank]!;
    if (engine === peers.self) {
      const found = this.handler.find(from, into.length);
      return found instanceof Memory ? this.copy(found, into, done) : done(found);
    }
    if (this.error) return done(this.error);
    this.runHalf(engine, this.pulled++ * peers.count + peers.self, into, from, done);
  }

  /** Receives if `origin` is given, and otherwise sends. A failure is reported to the other engine. */
  private runHalf(engine: number, id: number, memory: Memory, origin: Origin | undefined, done: Finish): void {
    const { peers, halves } = this;
    const flow = peers.flowWith(engine, 2 * id + 1);
    const ask = (): void => peers.send(engine, { $case: "pull", pull: { ...origin!, id, length: memory.length } });
    const over: Finish = (error) => {
      if (halves.delete(id) && error && !this.error) peers.send(engine, { $case: "abandon", abandon: { id, error } });
      done(error);
    };
    const { start, stop } = origin ? this.prepare(flow, memory, over, ask) : this.prepare(memory, flow, over);
    halves.set(id, { engine, stop });
    start();
  }

  private prepare(from: Memory | Flow, to: Memory | Flow, done: Finish, started?: () => void) {
    const memories = [from, to].filter((end) => end instanceof Memory);
    const endOf = (end: Memory | Flow) => (end instanceof Memory ? end.bytes : end);
    let reason: Failure | undefined;
    const stop: Stop = (error) => {
      reason ??= error;
      copy.stop();
    };
    const copy = new Copy(this.peers.plane, endOf(from), endOf(to), paceFor(memories[0]!.length, this.peers.pace), {
      started,
      done: (fault) => {
        done(reason ?? (fault && this.explain(fault)));
        for (const memory of memories) memory.leave(stop);
      },
    });
    const start = (): void => {
      const closed = memories.find(({ failure }) => failure);
      if (closed) return done(closed.failure);
      for (const memory of memories) memory.enter(stop);
      copy.start();
    };
    return { start, stop };
  }

  private explain(fault: Fault): Failure {
    if (fault.cause === "exhausted") return { code: ErrorCode.RESOURCE_EXHAUSTED, message: fault.message, ranks: [] };
    const isDirect = this.peers.plane.lanes.has(fault.link);
    if (fault.cause !== "fault" && !fault.peer && !isDirect) return GONE;
    this.handler.failed(fault);
    return this.error ?? GONE;
  }
}
