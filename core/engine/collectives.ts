// One group's collectives at one engine. The data plane runs them (core/native/plane/collectives/group.h), and calls
// this class only when it needs a decision. An allreduce goes like this:
//
// 1. The data plane waits until every rank of this engine has submitted the call.
// 2. If the call's shape is new, it calls `programNeeded`. programs.ts chooses an algorithm and compiles its schedule, and
//    the data plane caches the program. A repeated call therefore runs no JavaScript.
// 3. The engines compare signatures in log2(n) steps, before any buffer changes. The steps are the same for every call,
//    so ranks that disagree reach `callMismatched` and do not hang.
// 4. If some engine had no staging to spare, the data plane calls `reserveNeeded`; see reserves.ts.
// 5. The data plane runs the program and answers the ranks.
import type { Failure } from "../../common/api.js";
import { RankArgumentsList, Complete, Frame, type RankProgress } from "../../common/agents/internal.js";
import type { Link } from "../links/link.js";
import type { EncodedArguments, NativeFault, PendingCall, Ticket } from "../native/plane.js";
import { faultOf, type Fault, type GroupListener } from "../plane/plane.js";
import { SLOTS_PER_PASS } from "../schedules/schedule.js";
import type { GroupPeers } from "./peers.js";
import { programFor } from "./programs.js";
import { Reserves } from "./reserves.js";
import { withNodes } from "./table.js";
import { diagnoseMismatch } from "./mismatch.js";

/** Returns the error for the call with that sequence number. */
export type ErrorForCall = (sequence: number) => Failure;

export interface Overdue {
  readonly sequence: number;
  readonly rank: number;
  readonly timeoutMs: number;
}

export interface CollectivesHandler {
  /** `failed` and `fault` must end the group. */
  failed(fault: Fault, rank: number | undefined): void;
  fault(error: unknown): void;
  overdue(call: Overdue): void;
  /** A call has ended while no rank is attached. */
  idle(): void;
}

export class Collectives implements GroupListener {
  readonly reserves: Reserves;
  private readonly ranks: readonly number[];
  private cutoff: { from: number; errorFor: ErrorForCall } | undefined;
  /** The errors of calls that were cut off while pending, kept until each call has stopped. */
  private readonly errors = new Map<number, Failure>();
  /** How many calls each rank had started when the group closed. */
  private closedAt: number[] | undefined;

  constructor(
    private readonly peers: GroupPeers,
    private readonly handler: CollectivesHandler,
  ) {
    const { plane, group: id, key, handle, bootIds: engines, self, tuning } = peers;
    const ranks = (this.ranks = peers.ranksOf(self));
    const reserveBytes = SLOTS_PER_PASS * tuning.chunkBytes;
    this.reserves = new Reserves(peers, (sequence) => !this.closedAt && plane.driven.proceed(id, sequence));
    plane.driven.openGroup({ id, key, engines, self, ranks, window: tuning.window, reserveBytes }, handle);
    plane.groups.set(handle, this);
  }

  /** Omit `home` when the rank has left. */
  attachRank(rank: number, home?: Link): void {
    if (!this.closedAt) this.peers.plane.driven.attachRank(this.peers.group, rank, home?.id ?? 0);
  }

  /** The calls that a rank here is waiting for, oldest first. */
  pending(): PendingCall[] {
    return this.closedAt ? [] : this.peers.plane.native.pending(this.peers.group);
  }

  startedBy(rank: number): number {
    return this.closedAt?.[this.ranks.indexOf(rank)] ?? this.peers.plane.native.startedBy(this.peers.group, rank);
  }

  progress(): RankProgress[] {
    return this.started().map((started, index) => ({ rank: this.ranks[index]!, started }));
  }

  /** Describes what the oldest call waits for, for `offramp status --groups`. */
  awaited(): string[] {
    if (this.closedAt) return [];
    const { peers } = this;
    const links = peers.plane.native
      .awaited(peers.group)
      .map(({ what, peer }) => `${what} from ${peers.describe(peers.numberOf(peer)!)}`);
    const [oldest] = this.pending();
    if (!oldest) return links;
    if (oldest.awaited >= 0) links.push(`agreement from ${peers.describe(oldest.awaited)}`);
    if (this.reserves.isWaiting(oldest.sequence)) links.push("staging, which other groups hold");
    return oldest.running && links.length === 0 ? ["its own copies, or another thread's"] : links;
  }

  /** Fails every call numbered `from` or higher, pending or future. Future calls always report the first cause. */
  cutOff(from: number, errorFor: ErrorForCall): void {
    if (this.cutoff && from >= this.cutoff.from) return;
    this.cutoff = { from, errorFor: this.cutoff?.errorFor ?? errorFor };
    for (const { sequence } of this.pending()) if (sequence >= from) this.errors.set(sequence, errorFor(sequence));
    this.peers.plane.driven.cutOff(this.peers.group, from);
    this.reserves.cutOff(from);
  }

  close(error: Failure): void {
    this.cutOff(0, () => error);
    this.closedAt = this.started();
    this.peers.plane.driven.closeGroup(this.peers.group);
  }

  peerNeeded(bootId: string): void {
    if (!this.closedAt) this.peers.peer(this.peers.numberOf(bootId)!).whenSettled(() => {});
  }

  programNeeded(sequence: number, allArgs: EncodedArguments[]): void {
    const { peers } = this;
    const wanted = (): boolean => sequence < (this.cutoff?.from ?? Infinity);
    programFor(peers, allArgs, wanted)
      .then((compiled) => compiled && wanted() && peers.plane.driven.load(peers.group, sequence, compiled))
      .catch((error) => this.handler.fault(error));
  }

  reserveNeeded(sequence: number, bytes: number): void {
    this.reserves.need(sequence, bytes);
  }

  reserveReleased(sequence: number): void {
    this.reserves.release(sequence);
  }

  callMismatched(sequence: number, tickets: Ticket[], allArgs: Buffer): void {
    try {
      const all = RankArgumentsList.decode(allArgs).ranks.sort((a, b) => a.rank - b.rank);
      this.answer(tickets, diagnoseMismatch(sequence, all));
    } catch (error) {
      this.handler.fault(error);
      this.callStopped(sequence, tickets);
    }
  }

  callStopped(sequence: number, tickets: Ticket[]): void {
    this.answer(tickets, this.errors.get(sequence) ?? this.cutoff!.errorFor(sequence));
    this.errors.delete(sequence);
  }

  callOverdue(sequence: number, rank: number, timeoutMs: number): void {
    this.handler.overdue({ sequence, rank, timeoutMs });
  }

  groupFailed(fault: NativeFault): void {
    this.handler.failed(faultOf(fault), this.ranks[fault.buffer >> 1]);
  }

  groupIdle(): void {
    this.handler.idle();
  }

  groupClosed(): void {
    this.peers.plane.groups.delete(this.peers.handle);
  }

  private started(): number[] {
    return this.closedAt ?? this.peers.plane.native.started(this.peers.group);
  }

  private answer(tickets: readonly Ticket[], cause: Failure): void {
    const error = withNodes(this.peers.table, cause);
    for (const { rank, ticket, link } of tickets) {
      const complete = Complete.create({ rank, ticket, error });
      this.peers.plane.driven.send(
        link,
        Frame.encode({ group: this.peers.group, body: { $case: "complete", complete } }).finish(),
      );
    }
  }
}
