// One group's collectives at one engine. A call waits for the engine's own ranks, is agreed with the other engines,
// and only then touches a buffer.
import type { Failure } from "../../proto/api.js";
import { toFailure } from "../../proto/errors.js";
import { Claims, Signature, type Attendance, type Claim, type Round } from "../../proto/internal.js";
import { scheduleFor } from "../schedules/algorithms.js";
import type { Chunked, Schedule } from "../schedules/schedule.js";
import { Agreement } from "./agreement.js";
import { runEager } from "./eager.js";
import type { Executor } from "./executor.js";
import { balanceOf, isBalanced } from "./pair-counts.js";
import type { GroupPeers } from "./peers.js";
import type { RankCall } from "./rank-call.js";
import type { Striping } from "./stripes/striping.js";
import { verdictOn } from "./verdict.js";

const NOTHING = new Uint8Array();

interface Call {
  readonly sequence: number;
  readonly ranks: Map<number, RankCall>;
  readonly agreement: Agreement;
  inquest?: Agreement;
}

/** The error for a call, by its number. */
export type Blame = (sequence: number) => Failure;

export class Collectives {
  /** Unfinished calls, and those that so far only other engines have opened. */
  private readonly calls = new Map<number, Call>();
  private readonly started: Map<number, number>;
  private cutoff: { from: number; blame: Blame } | undefined;

  constructor(
    private readonly peers: GroupPeers,
    private readonly executor: Executor,
    private readonly striping: Striping,
    private readonly onFinished: () => void,
  ) {
    this.started = new Map(peers.ranksOf(peers.self).map((rank) => [rank, 0]));
  }

  /** The lowest call that a rank here is waiting for. */
  oldestPending(): number | undefined {
    const pending = [...this.calls.values()].filter(({ ranks }) => ranks.size > 0).map(({ sequence }) => sequence);
    return pending.length > 0 ? Math.min(...pending) : undefined;
  }

  startedBy(rank: number): number {
    return this.started.get(rank)!;
  }

  attendance(): Attendance[] {
    return [...this.started].map(([rank, started]) => ({ rank, started }));
  }

  /** The engine whose step of a call's agreement has not come. */
  awaitedEngine(sequence: number): number | undefined {
    const call = this.calls.get(sequence);
    return call?.agreement.awaited ?? call?.inquest?.awaited;
  }

  submit(rankCall: RankCall): void {
    const { sequence } = rankCall.submit;
    this.started.set(rankCall.claim.rank, sequence + 1);
    if (this.cutoff && sequence >= this.cutoff.from) return rankCall.fail(this.cutoff.blame(sequence));
    const call = this.call(sequence);
    call.ranks.set(rankCall.claim.rank, rankCall);
    if (call.ranks.size === this.started.size) this.open(call);
  }

  onRound(round: Round): void {
    if (this.cutoff && round.sequence >= this.cutoff.from) return;
    const call = this.call(round.sequence);
    (round.inquest ? this.inquestOf(call) : call.agreement).receive(round);
  }

  /** Fails every call from that number on, now and later. Later ones go on hearing of the first cause. */
  cutOff(from: number, blame: Blame): void {
    if (this.cutoff && from >= this.cutoff.from) return;
    this.cutoff = { from, blame: this.cutoff?.blame ?? blame };
    this.executor.stopFrom(from);
    this.striping.stopFrom(from);
    for (const call of this.calls.values()) {
      if (call.sequence < from) continue;
      this.calls.delete(call.sequence);
      const error = blame(call.sequence);
      this.striping.whenFenced(call.sequence, () => call.ranks.forEach((rankCall) => rankCall.fail(error)));
    }
  }

  private call(sequence: number): Call {
    let call = this.calls.get(sequence);
    if (!call) {
      call = { sequence, ranks: new Map(), agreement: new Agreement(this.peers, sequence, false) };
      this.calls.set(sequence, call);
    }
    return call;
  }

  private inquestOf(call: Call): Agreement {
    return (call.inquest ??= new Agreement(this.peers, call.sequence, true));
  }

  private open(call: Call): void {
    const claims = [...call.ranks.values()].map(({ claim }) => claim);
    const encoded = claims.map(({ signature }) => (signature ? Signature.encode(signature).finish() : NOTHING));
    const disputed = claims.some(({ refusal }, index) => refusal || Buffer.compare(encoded[index]!, encoded[0]!) !== 0);
    const signature = claims[0]!.signature!;
    const chosen = disputed ? undefined : this.choose(call, signature);

    let part: Uint8Array = NOTHING;
    if (chosen && signature.pairwise) part = balanceOf(claims);
    else if (chosen?.schedule?.kind === "eager") part = runEager(chosen.schedule.open, signature, call.ranks, []);

    call.agreement.open({ signature: encoded[0]!, disputed, part }, (parts) => {
      if (!chosen || !parts || (signature.pairwise && !isBalanced(parts))) return this.holdInquest(call, claims);
      const { schedule, ...outcome } = chosen;
      const finished = (): void => this.finish(call, outcome);
      if (schedule?.kind === "chunked") return this.run(call, signature, schedule, finished);
      if (schedule) runEager(schedule.close, signature, call.ranks, parts);
      finished();
    });
  }

  /** Stripe 0 is this thread's. */
  private run({ sequence: flow, ranks }: Call, signature: Signature, schedule: Chunked, done: () => void): void {
    const others = schedule.stripes().filter((stripe) => stripe > 0);
    let parts = others.length > 0 ? 2 : 1;
    const finished = (): void => void (--parts === 0 && done());
    if (others.length > 0) this.striping.run(flow, signature, ranks.values(), others, finished);
    const passes = schedule.passesOf(0);
    this.executor.run({ flow, matched: false, signature, sources: ranks, targets: ranks, passes, finished });
  }

  /** An algorithm that cannot be forced fails alike on every engine, so its error needs no inquest. */
  private choose({ ranks }: Call, signature: Signature): { algorithm?: string; schedule?: Schedule; error?: Failure } {
    const { self: engine, layout, tuning, stripes } = this.peers;
    const local = new Map([...ranks].map(([rank, { local }]) => [rank, local]));
    try {
      return scheduleFor({ engine, layout, signature, tuning, stripes, local });
    } catch (error) {
      return { error: toFailure(error) };
    }
  }

  /** Only now do the engines exchange what each rank passed. */
  private holdInquest(call: Call, claims: Claim[]): void {
    const part = Claims.encode({ claims }).finish();
    this.inquestOf(call).open({ signature: NOTHING, disputed: false, part }, (parts) => {
      const all = parts!.flatMap((bytes) => Claims.decode(bytes).claims).sort((a, b) => a.rank - b.rank);
      this.finish(call, { error: verdictOn(call.sequence, all) });
    });
  }

  private finish(call: Call, outcome: { algorithm?: string; error?: Failure }): void {
    this.calls.delete(call.sequence);
    for (const rankCall of call.ranks.values()) rankCall.complete(outcome);
    this.onFinished();
  }
}
