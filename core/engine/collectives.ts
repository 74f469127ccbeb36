// One group's collectives at one engine. The data plane takes the calls, agrees on them with the other engines and runs
// them; see core/native/plane/collectives/group.h. This is what it leaves to be decided: new shapes, mismatches and failures.
import type { Failure } from "../../common/api.js";
import { RankArgumentsList, Complete, Frame, type RankProgress } from "../../common/agents/internal.js";
import type { Link } from "../links/link.js";
import type { EncodedArguments, NativeFault, PendingCall, Ticket } from "../native/plane.js";
import { faultOf, type Fault, type GroupListener } from "../plane/plane.js";
import { SLOTS_PER_PASS } from "../schedules/schedule.js";
import type { GroupPeers } from "./peers.js";
import { planFor } from "./plans.js";
import { Reserves } from "./reserves.js";
import { withNodes } from "./table.js";
import { diagnoseMismatch } from "./mismatch.js";

/** The error for a call, by its number. */
export type Blame = (sequence: number) => Failure;

export interface Overdue {
  readonly sequence: number;
  readonly rank: number;
  readonly timeoutMs: number;
}

export interface CollectivesHandler {
  /** Both must end the group. */
  failed(fault: Fault, rank: number | undefined): void;
  fault(error: unknown): void;
  overdue(call: Overdue): void;
  /** A call has ended while no rank is attached. */
  idle(): void;
}

export class Collectives implements GroupListener {
  readonly reserves: Reserves;
  private readonly ranks: readonly number[];
  private cutoff: { from: number; blame: Blame } | undefined;
  /** Of the calls that were pending when they were cut off, until they have stopped. */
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

  /** With no `home`, the rank has left. */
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

  /** In words, for the flight recorder. */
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

  /** Fails every call from that number on, now and later. Later ones go on hearing of the first cause. */
  cutOff(from: number, blame: Blame): void {
    if (this.cutoff && from >= this.cutoff.from) return;
    this.cutoff = { from, blame: this.cutoff?.blame ?? blame };
    for (const { sequence } of this.pending()) if (sequence >= from) this.errors.set(sequence, blame(sequence));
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
    planFor(peers, allArgs, wanted)
      .then((plan) => plan && wanted() && peers.plane.driven.load(peers.group, sequence, plan))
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
    this.answer(tickets, this.errors.get(sequence) ?? this.cutoff!.blame(sequence));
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
