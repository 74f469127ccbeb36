// One group's calls in the worker threads, as the main thread sees them. A call is answered only once every stripe has
// said that it is done, whether it finished or was stopped: that is the fence.
import { OfframpError, fromFailure, nameRanks } from "../../../proto/errors.js";
import type { Signature, Span } from "../../../proto/internal.js";
import type { Link } from "../../links/link.js";
import { unreachable } from "../pass.js";
import type { GroupPeers } from "../peers.js";
import type { RankCall } from "../rank-call.js";
import type { Place, Report, TaskRank } from "./messages.js";
import type { Thread } from "./thread.js";
import type { Employer, Workers } from "./workers.js";

export interface StripingHandler {
  /** Both must end the group. */
  fault(error: unknown): void;
  engineLost(engine: number, reason: string): void;
}

interface Striped {
  readonly busy: Set<number>;
  readonly homes: Map<number, Link>;
  /** Gives back what the call has borrowed. */
  readonly returns: (() => void)[];
  done: () => void;
}

export class Striping implements Employer {
  private readonly calls = new Map<number, Striped>();
  /** Those that know the group. */
  private readonly threads = new Map<number, Thread>();
  private closed = false;

  constructor(
    private readonly peers: GroupPeers,
    private readonly workers: Workers,
    private readonly handler: StripingHandler,
  ) {
    if (peers.stripes > 1) workers.employ(peers.group, this);
  }

  run(flow: number, signature: Signature, ranks: Iterable<RankCall>, stripes: number[], done: () => void): void {
    const threads = stripes.map((stripe) => this.thread(stripe));
    const call: Striped = { busy: new Set(stripes), homes: new Map(), returns: [], done };
    const place = ({ home, claim: { rank } }: RankCall, buffer: Span | Uint8Array): Place => {
      if (buffer instanceof Uint8Array) return { kind: "inline", bytes: buffer };
      if (!home.lend) {
        call.homes.set(this.workers.homeOf(home), home);
        return { kind: "remote", home: this.workers.homeOf(home), span: buffer };
      }
      const loan = home.lend(buffer);
      if (!loan) throw unreachable(rank);
      call.returns.push(() => loan.end());
      const { region, offset } = loan.span;
      for (const thread of threads) thread.lend(region);
      return { kind: "mapped", mapping: region.mapping, regionBytes: region.length, offset };
    };
    const share = (rank: RankCall): [number, TaskRank] => {
      const { input, output } = rank.shareBuffers();
      return [rank.claim.rank, { ...rank.local, input: place(rank, input), output: place(rank, output) }];
    };
    try {
      const task = { flow, signature, ranks: new Map([...ranks].map(share)) };
      this.calls.set(flow, call);
      for (const thread of threads) thread.order({ order: "run", group: this.peers.group, task });
    } catch (error) {
      for (const giveBack of call.returns) giveBack();
      throw error;
    }
  }

  stopFrom(from: number): void {
    for (const thread of this.threads.values()) thread.order({ order: "stop", group: this.peers.group, from });
  }

  /** For a call that has been stopped. `then` takes the place of its `done`. */
  whenFenced(flow: number, then: () => void): void {
    const call = this.calls.get(flow);
    if (call) call.done = then;
    else then();
  }

  /** In words, for the flight recorder. */
  awaited(): string[] {
    return [...new Set([...this.calls.values()].flatMap(({ busy }) => [...busy]))].map((stripe) => `worker ${stripe}`);
  }

  /** Every call must have been stopped. */
  close(): void {
    this.closed = true;
    if (this.calls.size > 0) return;
    for (const thread of this.threads.values()) thread.order({ order: "close", group: this.peers.group });
    this.threads.clear();
    this.workers.dismiss(this.peers.group);
  }

  report(stripe: number, report: Report): void {
    if (report.report === "fault") return this.handler.fault(fromFailure(report.error));
    const call = this.calls.get(report.flow);
    if (!call) return;
    if (report.report === "done") return this.release(report.flow, stripe);
    const { end } = report;
    const home = typeof end === "number" ? call.homes.get(end)! : undefined;
    const engine = this.peers.bootIds.indexOf(end as string);
    if (report.report === "uses") {
      if (home) return void (report.dial && this.workers.dialHome(home, stripe));
      const peer = this.peers.peer(engine);
      if (report.dial) this.workers.dialPeer(peer, stripe, report.dial);
      return;
    }
    if (!home) return this.handler.engineLost(engine, report.reason);
    // With its trunk gone, the host closes every branch, and then answers the call itself.
    if (report.unfenced) home.close(report.reason);
    const ranks = [...this.peers.ranksOf(this.peers.self)];
    // A worker may hear of the host's death before the main thread does, and must tell it alike.
    const message = `lost ${nameRanks(ranks)} with the host's agent: ${report.reason}`;
    this.handler.fault(new OfframpError("PEER_LOST", message, { ranks }));
  }

  died(stripe: number, reason: string): void {
    if (!this.threads.delete(stripe)) return;
    const hit = [...this.calls].filter(([, { busy }]) => busy.has(stripe));
    for (const [, { homes }] of hit) for (const home of homes.values()) home.close(`a worker thread failed: ${reason}`);
    // Even with no call there, it may have held credits for one.
    this.handler.fault(new Error(`a worker thread failed: ${reason}`));
    for (const [flow] of hit) this.release(flow, stripe);
  }

  private thread(stripe: number): Thread {
    let thread = this.threads.get(stripe);
    if (thread) return thread;
    const { group, self: engine, bootIds, layout, tuning, stripes } = this.peers;
    this.threads.set(stripe, (thread = this.workers.thread(stripe)));
    thread.order({ order: "open", group, terms: { engine, bootIds, layout, tuning, stripes } });
    return thread;
  }

  private release(flow: number, stripe: number): void {
    const call = this.calls.get(flow)!;
    call.busy.delete(stripe);
    if (call.busy.size > 0) return;
    this.calls.delete(flow);
    for (const giveBack of call.returns) giveBack();
    call.done();
    if (this.closed) this.close();
  }
}
