// One group's shrink at one agent: the ranks that have called shrink, and when this agent becomes the leader.
//
// A shrink is one instance of Paxos among the group's home agents, with quorums counted in ranks. leader.ts is the
// proposer, and voter.ts is the acceptor.
import type { Failure, GroupRecord } from "../../../common/api.js";
import { OfframpError, asOfframpError, fromFailure, nameRanks, toFailure } from "../../../common/errors.js";
import type { Decision, Proposal, Table } from "../../../common/agents/internal.js";
import { fromBitmap } from "../../../common/ranks.js";
import { homesOf, sizeOf, withNodes } from "../../engine/table.js";
import type { Wait } from "../join/joins.js";
import type { LocalGroup, LocalGroups } from "../local-group.js";
import { subgroupTerms, type Membership } from "../membership.js";
import type { Network } from "../network.js";
import { recordOfJoin } from "../records.js";
import { Leader, dialDelayMs } from "./leader.js";
import { ProposedGroup } from "./proposed-group.js";
import { Voter, type VoterRanks, type RankStates } from "./voter.js";

/**
 * The first agent leads at once. Each later agent waits a little longer, and leads only if no leader has reached it.
 */
const FIRST_WAIT_MS = 200;
const WAIT_PER_POSITION_MS = 25;

interface ShrinkRequest {
  readonly member: Membership;
  readonly allowMinority: boolean;
  readonly timeoutMs: number;
  settle(outcome: Membership | OfframpError): void;
}

/** The groups that this agent can still vote on although its ranks have all left. */
export interface PastGroups {
  remember(id: string, ranks: number[]): void;
  forget(id: string): void;
}

export class Shrink implements VoterRanks {
  readonly voter: Voter;
  private readonly requests = new Map<number, ShrinkRequest>();
  private readonly shrunk = new WeakSet<Membership>();
  private proposed: ProposedGroup | undefined;
  private leader: Leader | undefined;
  private cancelLeading: (() => void) | undefined;
  /** A bitmap of the ranks that the leader last reported as missing. */
  private awaited: Uint8Array | undefined;
  private position: number | undefined;

  constructor(
    private readonly id: string,
    /** This agent's ranks in the group, including those that are gone. */
    private readonly ranks: readonly number[],
    private readonly network: Network,
    private readonly groups: LocalGroups,
    private readonly past: PastGroups,
  ) {
    this.voter = new Voter(network.clock, this);
  }

  ask(member: Membership, allowMinority: boolean, { timeoutMs, signal }: Wait): Promise<Membership> {
    const { rank, table } = member;
    if (this.shrunk.has(member) || this.requests.has(rank)) {
      const remedy = this.requests.has(rank) ? "wait for that" : "use the group that it became";
      throw new OfframpError("FAILED_PRECONDITION", `this rank has called shrink already; ${remedy}`);
    }
    signal.throwIfAborted();
    if (member.lost) throw fromFailure(member.lossOfEngine());
    member.end(new OfframpError("ABORTED", `rank ${rank} is shrinking the group; call shrink too`, { ranks: [rank] }));
    return new Promise((resolve, reject) => {
      const settle = (outcome: Membership | OfframpError): void => {
        cancelDeadline();
        signal.removeEventListener("abort", cancel);
        this.requests.delete(rank);
        this.voter.changed(true);
        if (outcome instanceof OfframpError) reject(outcome);
        else resolve(outcome);
      };
      const cancel = (): void => settle(asOfframpError(signal.reason));
      const cancelDeadline = this.network.clock.after(timeoutMs, () => settle(this.timedOut(table, timeoutMs)));
      signal.addEventListener("abort", cancel);
      this.requests.set(rank, { member, allowMinority, timeoutMs, settle });
      if (this.voter.decision) return this.answerAll(this.voter.decision);
      this.voter.changed(this.requests.size >= this.group!.members.size);
      this.leadSoon();
    });
  }

  /** The rank has lost its engine, or begun to leave. */
  unavailable(member: Membership): void {
    const { rank, lost } = member;
    const left = (): OfframpError => new OfframpError("FAILED_PRECONDITION", "this rank has left the group");
    this.requests.get(rank)?.settle(lost ? fromFailure(member.lossOfEngine()) : left());
    this.proposed?.release(rank);
    this.voter.changed(true);
  }

  record(): GroupRecord | undefined {
    const members = [...this.requests.values()].map(({ member }) => member);
    if (!members[0]) return undefined;
    const newMembers = members.map(({ terms, rank, port }) => ({ terms: subgroupTerms(terms, "shrunk"), rank, port }));
    return recordOfJoin(newMembers, members[0].size, this.awaitedRanks(members[0].table));
  }

  rankStates(): RankStates {
    const { requests, group, ranks } = this;
    const others = ranks.filter((rank) => !requests.has(rank));
    const lives = (rank: number): boolean => group?.members.get(rank)?.available ?? false;
    return {
      asking: [...requests.keys()],
      awaited: others.filter(lives),
      departed: others.filter((rank) => !lives(rank)),
      allowMinority: [...requests.values()].every(({ allowMinority }) => allowMinority),
    };
  }

  attach(proposal: Proposal): Promise<Failure | undefined> {
    const last = this.proposed;
    if (last?.proposal.id === proposal.id) return last.attached;
    // The previous proposal may still be decided elsewhere, so do not report living ranks as having left it.
    if (last?.discard()) this.past.forget(last.proposal.id);
    this.proposed = new ProposedGroup(proposal, this.group, this.groups);
    if (!this.groups.find(proposal.id)) this.rememberDeparted(proposal);
    return this.proposed.attached;
  }

  decided(decision: Decision): void {
    void this.attach(decision.proposal!);
    this.proposed!.formed(decision.error);
    this.answerAll(decision);
  }

  failed(failure: Failure): void {
    const error = fromFailure(failure);
    for (const request of this.requests.values()) request.settle(error);
  }

  awaiting(bitmap: Uint8Array): void {
    this.awaited = bitmap;
  }

  following(position: number | undefined): void {
    this.cancelLeading?.();
    this.cancelLeading = undefined;
    if (position === undefined) this.leadSoon();
    else if (this.leader && position < this.position!) this.leader.stop();
  }

  private get group(): LocalGroup | undefined {
    return this.groups.find(this.id);
  }

  /**
   * Remembers proposed members that left before the new group opened here. Otherwise they would count against that
   * group's quorum.
   */
  private rememberDeparted({ id, ranks: bitmap }: Proposal): void {
    const members = fromBitmap(bitmap, 8 * bitmap.length);
    const own = this.ranks.map((rank) => members.indexOf(rank)).filter((rank) => rank >= 0);
    if (own.length > 0) this.past.remember(id, own);
  }

  private leadSoon(): void {
    const { network, voter, requests } = this;
    const [first] = requests.values();
    if (!first || voter.led || voter.decision || this.leader || this.cancelLeading) return;
    const { table } = first.member;
    const { bootId } = network.self();
    const position = (this.position ??= homesOf(table).findIndex(({ agent }) => agent.bootId === bootId));
    // Even with a short timeout, a leader needs time to get here, or hundreds of agents would lead at once.
    const mostMs = first.timeoutMs / 4 + dialDelayMs(position);
    const waitMs = Math.min(position && FIRST_WAIT_MS + WAIT_PER_POSITION_MS * position, mostMs);
    this.cancelLeading = network.clock.after(waitMs, () => {
      this.cancelLeading = undefined;
      if (requests.size === 0) return;
      this.leader = new Leader(network, table, position, voter.promised, () => {
        this.leader = undefined;
        this.leadSoon();
      });
    });
  }

  private answerAll({ proposal }: Decision): void {
    for (const request of this.requests.values()) {
      const { member } = request;
      const next = this.proposed!.take(member.rank);
      if (next) this.shrunk.add(member);
      request.settle(next ?? leftBehind(member.table, proposal!));
    }
  }

  private awaitedRanks(table: Table): number[] {
    const all = this.awaited ? fromBitmap(this.awaited, sizeOf(table)) : [...table.locationIndexes.keys()];
    const { asking, departed } = this.rankStates();
    const known = new Set([...asking, ...departed]);
    return all.filter((rank) => !known.has(rank));
  }

  private timedOut(table: Table, timeoutMs: number): OfframpError {
    const ranks = this.awaitedRanks(table);
    const why = ranks.length > 0 ? `${nameRanks(ranks)} did not call shrink` : "the agents did not agree";
    const message = `cannot form the new group: ${why} within ${timeoutMs} ms`;
    return fromFailure(withNodes(table, toFailure(new OfframpError("TIMED_OUT", message, { ranks }))));
  }
}

function leftBehind(table: Table, proposal: Proposal): OfframpError {
  const ranks = fromBitmap(proposal.ranks, sizeOf(table));
  const message = `cannot form the new group: no quorum, as ${nameRanks(ranks)} went on without this rank. Exit, or join a new group`;
  return fromFailure(withNodes(table, toFailure(new OfframpError("PEER_LOST", message, { ranks }))));
}
