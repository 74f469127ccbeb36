// The proposer of a shrink's Paxos. It waits until every rank has asked or is lost, proposes the survivors, and decides
// once their agents have accepted. If a survivor is lost before the decision, the leader abandons its own proposal and
// makes another. It must keep an earlier leader's proposal, which may already have been decided.
import { ErrorCode, type Failure } from "../../../common/api.js";
import { fromFailure, nameRanks, renumber, toFailure } from "../../../common/errors.js";
import type { Decision, Proposal, Table, Vote } from "../../../common/agents/internal.js";
import { MAX_RANKS } from "../../../common/limits.js";
import { fromBitmap, inBitmap, toBitmap } from "../../../common/ranks.js";
import { homesOf, sizeOf, withNodes } from "../../engine/table.js";
import { Throttle } from "../clock.js";
import type { Network } from "../network.js";
import type { Request } from "../stream.js";
import { Follower } from "./follower.js";
import { hasQuorum } from "./quorum.js";

/** Dials are spread out, as each is a TLS handshake. */
const DIALS_AT_ONCE = 16;
const DIAL_MS = 50;
const AWAITED_MS = 100;

/** How long a new leader waits before it dials the agent at that position. */
export const dialDelayMs = (position: number): number => DIAL_MS * Math.floor(position / DIALS_AT_ONCE);

export class Leader {
  private readonly followers: Follower[];
  /**
   * `awaited` holds the followers that the current phase waits for. `wanting` holds those with a rank that has called
   * shrink, or may have.
   */
  private readonly awaited = new Set<Follower>();
  private readonly wanting = new Set<Follower>();
  private readonly reports: Throttle;
  private ballot = 0;
  /** Set in Paxos's second phase. A `fresh` proposal is this leader's own: no earlier ballot can have been decided. */
  private proposed: { proposal: Proposal; fresh: boolean; to: Set<Follower> } | undefined;
  /** This leader's latest fresh proposal, unless an engine failed to attach it. */
  private own: Proposal | undefined;
  private readonly abandoned = new Set<number>();
  /** The id of a group that has been decided without this agent's ranks. */
  private supersededBy: string | undefined;
  /** The members of the last proposal that an engine failed to attach. */
  private failedMembers: string | undefined;
  private stopped = false;

  constructor(
    private readonly network: Network,
    private readonly table: Table,
    /** This agent's index in `homesOf(table)`. */
    private readonly position: number,
    promised: number,
    private readonly onStopped: () => void,
  ) {
    const handler = {
      prepare: (): Request => ({ $case: "prepare", prepare: { ballot: this.ballot } }),
      changed: (follower: Follower) => this.review(follower),
      decided: (follower: Follower, decision: Decision) => this.learn(follower, decision),
    };
    const terms = { group: table.id, position };
    this.followers = homesOf(table).map(({ agent, ranks }) => new Follower(network, agent, ranks, terms, handler));
    this.reports = new Throttle(network.clock, Math.max(AWAITED_MS, this.followers.length), () => this.report());
    this.prepare(promised);
    // Dial this agent at once, or it would miss a decision that another follower reports.
    this.followers.forEach((follower, index) => follower.dialAfter(index === position ? 0 : dialDelayMs(index)));
  }

  stop(last?: Request): void {
    if (this.stopped) return;
    this.stopped = true;
    this.reports.stop();
    for (const follower of this.followers) {
      if (last) follower.send(last);
      follower.close();
    }
    this.onStopped();
  }

  /** Begins again, with a ballot above `seen` that no other agent can use. */
  private prepare(seen: number): void {
    this.abandon();
    this.ballot = (Math.floor(Math.max(seen, this.ballot) / MAX_RANKS) + 1) * MAX_RANKS + this.position;
    for (const follower of this.followers) {
      follower.send({ $case: "prepare", prepare: { ballot: this.ballot } });
      this.classify(follower);
    }
    this.reports.want();
  }

  private abandon(): void {
    if (this.proposed?.fresh) {
      this.abandoned.add(this.ballot);
      for (const follower of this.followers) follower.send({ $case: "abandoned", abandoned: this.ballot });
    }
    this.proposed = undefined;
  }

  private promiseOf({ vote }: Follower): Vote | undefined {
    return vote?.promised === this.ballot ? vote : undefined;
  }

  private acceptanceOf(follower: Follower): Vote | undefined {
    const vote = this.promiseOf(follower);
    return vote?.accepted?.ballot === this.ballot && vote.attached ? vote : undefined;
  }

  private classify(follower: Follower): void {
    const vote = this.promiseOf(follower);
    const awaited = this.proposed
      ? this.proposed.to.has(follower) && !this.acceptanceOf(follower)
      : !vote || vote.awaited.length > 0;
    this.awaited[awaited && !follower.lost ? "add" : "delete"](follower);
    this.wanting[(vote ? vote.asking.length > 0 : !follower.lost) ? "add" : "delete"](follower);
  }

  private review(follower: Follower): void {
    const { proposed, ballot } = this;
    const { vote } = follower;
    if (vote && vote.promised > ballot) return this.prepare(vote.promised);
    // The follower's stream broke, perhaps before the proposal arrived.
    if (!vote && !follower.lost && proposed?.to.has(follower)) return this.prepare(ballot);
    this.classify(follower);
    this.reports.want();
    if (this.wanting.size === 0 && !proposed) return this.stop();
    if (this.awaited.size > 0) return;
    if (proposed) this.conclude(proposed);
    else this.propose();
  }

  private propose(): void {
    const to = new Set(this.followers.filter((follower) => this.promiseOf(follower)));
    const votes = [...to].map(({ vote }) => vote!);
    const noQuorum = this.checkQuorum(votes);
    if (noQuorum) return this.fail(noQuorum);
    const present = votes.flatMap(({ asking }) => asking);
    const [earlier] = votes
      .flatMap(({ accepted }) => (accepted?.proposal && !this.abandoned.has(accepted.ballot) ? accepted : []))
      .sort((a, b) => b.ballot - a.ballot);
    // Keep the accepted proposal with the highest ballot, as it may have been decided. The exception is a minority that
    // shares no rank with it, if its ranks allow a minority.
    const beside = earlier && allowsMinority(votes) && !present.some((rank) => inBitmap(earlier.proposal!.ranks, rank));
    const fresh = !earlier || beside === true || this.supersededBy !== undefined;
    const proposal = fresh ? this.proposalOf(present) : earlier.proposal!;
    this.proposed = { proposal, fresh, to };
    for (const follower of to) {
      follower.send({ $case: "accept", accept: { ballot: this.ballot, proposal } });
      this.classify(follower);
    }
  }

  /** Reuses the id for the same ranks. A new id would end the first group, which a later leader may have to adopt. */
  private proposalOf(present: readonly number[]): Proposal {
    const ranks = toBitmap(present, sizeOf(this.table));
    if (this.own?.ranks.join() !== ranks.join()) this.own = { id: this.network.newId(), ranks };
    return this.own;
  }

  private conclude({ proposal, fresh }: { proposal: Proposal; fresh: boolean }): void {
    const votes = this.followers.flatMap((follower) => this.acceptanceOf(follower) ?? []);
    const members = fromBitmap(proposal.ranks, sizeOf(this.table));
    const present = new Set(votes.flatMap(({ asking, awaited }) => (fresh ? asking : [...asking, ...awaited])));
    const gone = [...members.keys()].filter((rank) => !present.has(members[rank]!));
    if (this.checkQuorum(votes) || (fresh && gone.length > 0)) return this.prepareAgain();
    const loss = { code: ErrorCode.PEER_LOST, message: `lost ${nameRanks(gone)} as the group formed`, ranks: gone };
    const error = gone.length > 0 ? loss : votes.find((vote) => vote.error)?.error;
    if (!fresh || !error) return this.stop({ $case: "decision", decision: { proposal, error } });
    // An engine may notice a death before the leader does, so report its error only if the same members fail twice.
    if (this.failedMembers === members.join()) {
      return this.fail(toFailure(renumber(fromFailure(error), (rank) => members[rank] ?? rank)));
    }
    [this.failedMembers, this.own] = [members.join(), undefined];
    this.prepareAgain();
  }

  private prepareAgain(): void {
    this.prepare(this.ballot);
    if (this.awaited.size === 0) this.stop();
  }

  private checkQuorum(votes: readonly Vote[]): Failure | undefined {
    if (allowsMinority(votes)) return undefined;
    const present = new Set(votes.flatMap(({ asking, awaited }) => [...asking, ...awaited]));
    const departed = new Set(votes.flatMap((vote) => vote.departed));
    const voters = [...this.table.locationIndexes.keys()].filter((rank) => !departed.has(rank));
    if (!this.supersededBy && hasQuorum(present, voters)) return undefined;
    const ranks = voters.filter((rank) => !present.has(rank));
    const why = this.supersededBy
      ? `${nameRanks(ranks)} went on without this rank. Exit, or join a new group`
      : `${nameRanks(ranks)} may be going on elsewhere. It takes more than half of ${voters.length} ranks, or half with ` +
        `the lowest, and this has ${present.size}. Exit, or shrink again once they can be reached; if you know that ` +
        "they have stopped, shrink with the option that allows a minority";
    return { code: ErrorCode.PEER_LOST, message: `cannot form the new group: no quorum, as ${why}`, ranks };
  }

  private fail(failure: Failure): void {
    this.abandon();
    this.stop({ $case: "failure", failure: withNodes(this.table, failure) });
  }

  /** Handles an earlier leader's decision. The agents in the new group are told, and the rest are now a minority. */
  private learn(source: Follower, decision: Decision): void {
    const { proposal } = decision;
    if (!proposal) throw new RangeError("a decision held no proposal");
    const isIn = ({ ranks }: Follower): boolean => ranks.some((rank) => inBitmap(proposal.ranks, rank));
    if (isIn(this.followers[this.position]!)) return this.stop({ $case: "decision", decision });
    for (const follower of this.supersededBy ? [source] : this.followers) {
      if (follower !== source && !isIn(follower)) continue;
      follower.send({ $case: "decision", decision });
      follower.close();
    }
    this.supersededBy = proposal.id;
    this.prepareAgain();
  }

  private report(): void {
    const ranks = [...this.awaited].flatMap((follower) => {
      const vote = this.promiseOf(follower);
      return vote && !this.proposed ? vote.awaited : follower.ranks;
    });
    const awaited = { ranks: toBitmap(ranks, sizeOf(this.table)) };
    for (const follower of this.wanting) follower.send({ $case: "awaited", awaited });
  }
}

const allowsMinority = (votes: readonly Vote[]): boolean =>
  votes.some(({ asking }) => asking.length > 0) && votes.every(({ allowMinority }) => allowMinority);
