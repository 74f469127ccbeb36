// Creates the subgroups of one group, at one engine. Each engine computes the subgroup's table itself, and opens the
// subgroup once its own ranks have asked. A barrier on the parent's links then shows that every engine has opened it.
import { ErrorCode, type Failure } from "../../common/api.js";
import { fromFailure, nameRanks, renumber, toFailure } from "../../common/errors.js";
import type { Admission, Derive, DeriveStep, End, Subgroup, Table } from "../../common/agents/internal.js";
import { MAX_PENDING_SUBGROUPS, MAX_TIMEOUT_MS } from "../../common/limits.js";
import { fromBitmap, inBitmap, toBitmap, unpack } from "../../common/ranks.js";
import type { Link } from "../links/link.js";
import { assertFrame } from "./checks.js";
import type { GroupPeers } from "./peers.js";
import { deriveTable } from "./table.js";

/** A subgroup, once it is open. */
export interface Child {
  readonly peers: GroupPeers;
  readonly ending: End | undefined;
  attachRanks(home: Link, ranks: readonly number[]): void;
  /** Ends the subgroup. If it has already ended, the other engines are told again. */
  abandon(error: Failure): void;
}

export interface Parent {
  /** Returns undefined if the id is in use. */
  open(table: Table): Child | undefined;
  homeOf(rank: number): Link | undefined;
  end(error: Failure): void;
}

interface Pending {
  readonly subgroup: Subgroup;
  /** The subgroup's engines, by their numbers in the parent, rotated so that this engine is first. */
  readonly engines: number[];
  /** A bitmap of this engine's ranks that have yet to ask, by their numbers in the parent, and how many there are. */
  readonly absent: Uint8Array;
  absentCount: number;
  /** The ranks that await an answer, by home agent and then by rank in the subgroup. */
  readonly waitingRanks: Map<Link, Map<number, Admission | undefined>>;
  /** The barrier steps that have arrived, and how many this engine has sent. */
  readonly arrived: Set<number>;
  sent: number;
  child?: Child | undefined;
  error?: Failure | undefined;
  deadline?: { readonly atMs: number; readonly timer: NodeJS.Timeout };
}

function answer(home: Link, { id }: Subgroup, ranks: number[], error: Failure | undefined): void {
  home.send({ group: id, body: { $case: "attached", attached: { ranks, error } } });
}

export function refuseToDerive(home: Link, { subgroup, rank, newRank }: Derive, cause?: Failure): void {
  const error = cause ?? { code: ErrorCode.PEER_LOST, message: `rank ${rank} has left the group`, ranks: [rank] };
  if (subgroup) answer(home, subgroup, [newRank], error);
}

export class Subgroups {
  private readonly pending = new Map<string, Pending>();
  private cutoff: { from: number; error: Failure } | undefined;

  constructor(
    private readonly peers: GroupPeers,
    private readonly parent: Parent,
  ) {}

  onDerive(home: Link, derive: Derive): void {
    const { subgroup, rank, newRank, refusal, timeoutMs, admission } = derive;
    assertFrame(subgroup && timeoutMs <= MAX_TIMEOUT_MS, "no subgroup, or too long a timeout");
    const pending = this.parent.homeOf(rank) === home ? this.find(subgroup) : undefined;
    if (!pending) return refuseToDerive(home, derive, this.cutoff?.error);
    const { ranks } = pending.subgroup;
    const listed = ranks.length > 0 ? unpack(ranks.subarray(2 * newRank, 2 * newRank + 2))[0] : newRank;
    assertFrame(listed === rank, "another rank's place in a subgroup");
    if (!markArrived(pending, rank)) return refuseToDerive(home, derive, tagInUse([rank]));
    pending.error ??= refusal;
    if (!pending.waitingRanks.has(home)) pending.waitingRanks.set(home, new Map());
    pending.waitingRanks.get(home)!.set(newRank, admission);
    this.setDeadline(pending, rank, timeoutMs);
    this.advance(pending);
  }

  onStep(engine: number, { subgroup, step, error }: DeriveStep): void {
    assertFrame(subgroup, "no subgroup");
    const pending = this.find(subgroup);
    if (!pending) return;
    assertFrame(pending.engines[2 ** step] === engine, "a step from the wrong engine");
    pending.arrived.add(step);
    pending.error ??= error;
    this.advance(pending);
  }

  onDetach(rank: number): void {
    for (const pending of this.pending.values()) {
      if (!markArrived(pending, rank)) continue;
      pending.error ??= leftEarly([rank]);
      this.advance(pending);
    }
  }

  /** Called when the parent ends. A split whose collective has already finished still completes. */
  cutOff(from: number, error: Failure): void {
    if (this.cutoff && from >= this.cutoff.from) return;
    this.cutoff = { from, error };
    for (const pending of this.pending.values()) if (pending.subgroup.sequence >= from) this.finish(pending, error);
  }

  /** The ranks that hold up the first subgroup that a rank here waits for. */
  awaitedRanks(): number[] {
    const waiting = [...this.pending.values()].find(({ waitingRanks }) => waitingRanks.size > 0);
    return waiting ? this.missingRanks(waiting) : [];
  }

  private ranksOf({ ranks }: Subgroup): number[] {
    return ranks.length > 0 ? unpack(ranks) : [...this.peers.layout.engineOf.keys()];
  }

  private find(subgroup: Subgroup): Pending | undefined {
    const known = this.pending.get(subgroup.id);
    if (known) return known;
    if (this.pending.size >= MAX_PENDING_SUBGROUPS) {
      const message = `only some of their ranks have asked for ${MAX_PENDING_SUBGROUPS} subgroups; all must ask for each`;
      this.parent.end({ code: ErrorCode.RESOURCE_EXHAUSTED, message, ranks: [] });
    }
    if (subgroup.sequence >= (this.cutoff?.from ?? Infinity)) return undefined;
    const { self, layout } = this.peers;
    const ranks = this.ranksOf(subgroup);
    assertFrame(
      ranks.every((rank) => rank < layout.engineOf.length),
      "a subgroup of other ranks",
    );
    const engines = [...new Set(ranks.map((rank) => layout.engineOf[rank]!))];
    assertFrame(engines.includes(self), "a subgroup of other engines");
    engines.push(...engines.splice(0, engines.indexOf(self)));
    const own = ranks.filter((rank) => layout.engineOf[rank] === self);
    const gone = own.filter((rank) => !this.parent.homeOf(rank));
    const absent = new Set(own.filter((rank) => this.parent.homeOf(rank)));
    const pending: Pending = {
      subgroup,
      engines,
      absent: toBitmap(absent, layout.engineOf.length),
      absentCount: absent.size,
      waitingRanks: new Map(),
      arrived: new Set(),
      sent: 0,
      error: gone.length > 0 ? leftEarly(gone) : undefined,
    };
    this.pending.set(subgroup.id, pending);
    return pending;
  }

  private advance(pending: Pending): void {
    const { engines, arrived, subgroup } = pending;
    if (pending.absentCount > 0) return;
    if (!pending.child && !pending.error) this.open(pending);
    for (let step = 0; 2 ** step < engines.length; step++) {
      if (step === pending.sent) {
        pending.sent++;
        const deriveStep = { subgroup, step, error: pending.error };
        this.peers.send(engines.at(-(2 ** step))!, { $case: "deriveStep", deriveStep });
      }
      // Connect to the awaited engine, so that losing it ends the parent and this wait.
      if (!arrived.has(step)) return void this.peers.peer(engines[2 ** step]!);
    }
    this.finish(pending, pending.error);
  }

  /** Attaches the ranks at once, because another engine may leave the barrier first and send a call. */
  private open(pending: Pending): void {
    const { id, ranks } = pending.subgroup;
    const child = (pending.child = this.parent.open(deriveTable(this.peers.table, id, unpack(ranks))));
    if (!child) return void (pending.error = tagInUse([]));
    for (const [home, asked] of pending.waitingRanks) child.attachRanks(home, [...asked.keys()]);
    void child.peers.connect(false);
  }

  private finish({ subgroup, waitingRanks, child, deadline }: Pending, error: Failure | undefined): void {
    this.pending.delete(subgroup.id);
    clearTimeout(deadline?.timer);
    const ended = child?.ending?.error;
    if (child && (error || ended)) {
      const ranks = this.ranksOf(subgroup);
      const inChild = (cause: Failure): Failure =>
        cause.ranks.every((rank) => ranks.includes(rank))
          ? renumbered(cause, (rank) => ranks.indexOf(rank))
          : { ...cause, ranks: [] };
      child.abandon(ended ?? inChild(error!));
      error ??= renumbered(ended!, (rank) => ranks[rank] ?? rank);
    }
    for (const [home, asked] of waitingRanks) {
      for (const admission of error ? [] : asked.values()) {
        if (admission) home.handler!.frame({ group: subgroup.id, body: { $case: "admission", admission } });
      }
      answer(home, subgroup, [...asked.keys()], error);
    }
  }

  private setDeadline(pending: Pending, rank: number, timeoutMs: number): void {
    const atMs = performance.now() + timeoutMs;
    if (pending.deadline && pending.deadline.atMs <= atMs) return;
    clearTimeout(pending.deadline?.timer);
    const expire = (): void => {
      const ranks = this.missingRanks(pending);
      const who = `${pending.absentCount === 0 && ranks.length > 1 ? "one or more of " : ""}${nameRanks(ranks)}`;
      const message = `rank ${rank} waited ${timeoutMs} ms for a new group: ${who} never asked for it`;
      this.parent.end({ code: ErrorCode.TIMED_OUT, message, ranks });
    };
    pending.deadline = { atMs, timer: setTimeout(expire, timeoutMs) };
  }

  /** This engine's ranks that have not asked, or else the ranks of the engines that the awaited step covers. */
  private missingRanks({ subgroup, absent, absentCount, engines, sent }: Pending): number[] {
    const { engineOf } = this.peers.layout;
    if (absentCount > 0) return fromBitmap(absent, engineOf.length);
    const unheard = new Set(engines.slice(2 ** (sent - 1), 2 ** sent));
    return this.ranksOf(subgroup)
      .filter((rank) => unheard.has(engineOf[rank]!))
      .sort((a, b) => a - b);
  }
}

/** Returns whether the rank was awaited. */
function markArrived(pending: Pending, rank: number): boolean {
  if (!inBitmap(pending.absent, rank)) return false;
  pending.absent[rank >> 3]! &= ~(1 << (rank & 7));
  pending.absentCount--;
  return true;
}

const renumbered = (error: Failure, numberOf: (rank: number) => number): Failure => ({
  ...error,
  ...toFailure(renumber(fromFailure(error), numberOf)),
});

const leftEarly = (ranks: number[]): Failure => ({
  code: ErrorCode.PEER_LOST,
  message: `${nameRanks(ranks)} left the group without asking for the new one`,
  ranks,
});

export const tagInUse = (ranks: number[]): Failure => ({
  code: ErrorCode.INVALID_ARGUMENT,
  message: "a group of those ranks has that tag already; use a new tag",
  ranks,
  refused: true,
});
