// The acceptor of a shrink's Paxos. An agent casts one vote for all its ranks of a group, even after they have left.
import type { Failure } from "../../../common/api.js";
import type { Accepted, Decision, Proposal, Vote } from "../../../common/agents/internal.js";
import { Throttle, type Clock } from "../clock.js";
import { unexpected, type Answered, type Request, type StreamHandler } from "../stream.js";

/** Limits how often a vote is resent as ranks call shrink one by one. The last rank triggers a vote at once. */
const VOTE_MS = 50;

export type RankStates = Pick<Vote, "asking" | "awaited" | "departed" | "allowMinority">;

/** The ranks that the voter votes for. */
export interface VoterRanks {
  rankStates(): RankStates;
  /** Attaches the ranks to the proposed group, in place of any earlier proposal. Resolves once their engines answer. */
  attach(proposal: Proposal): Promise<Failure | undefined>;
  decided(decision: Decision): void;
  failed(failure: Failure): void;
  awaiting(bitmap: Uint8Array): void;
  /** Reports the position of the leader that the voter now follows, if any. */
  following(position: number | undefined): void;
}

interface LeaderStream {
  readonly stream: Answered;
  readonly position: number;
  ballot: number;
}

export class Voter {
  promised = 0;
  decision: Decision | undefined;
  private accepted: { readonly value: Accepted; attached: boolean; error?: Failure | undefined } | undefined;
  /** Only the leader with the lowest position is answered, so two leaders cannot outbid each other for ever. */
  private readonly leaders = new Set<LeaderStream>();
  private current: LeaderStream | undefined;
  private readonly voting: Throttle;

  constructor(
    clock: Clock,
    private readonly ranks: VoterRanks,
  ) {
    this.voting = new Throttle(clock, VOTE_MS, () => this.vote());
  }

  get led(): boolean {
    return this.current !== undefined;
  }

  follow(stream: Answered, position: number): StreamHandler<Request> {
    const leader = { stream, position, ballot: 0 };
    this.leaders.add(leader);
    if (this.decision) this.decide(this.decision);
    else this.choose();
    return {
      message: (body) => this.onMessage(leader, body),
      closed: () => this.leaders.delete(leader) && this.choose(),
    };
  }

  /** Called when the state of a rank has changed. */
  changed(urgent: boolean): void {
    if (!this.current) return;
    if (urgent) this.voting.hurry();
    else this.voting.want();
  }

  close(): void {
    this.voting.stop();
    for (const { stream } of this.leaders) stream.close();
    this.leaders.clear();
    this.current = undefined;
  }

  private onMessage(leader: LeaderStream, body: Request): void {
    switch (body.$case) {
      case "prepare":
        leader.ballot = body.prepare.ballot;
        return void (leader === this.current && this.vote());
      case "accept":
        return this.accept(body.accept);
      case "abandoned":
        // The memberships stay, as leaving would end a group that another leader may have adopted.
        if (this.accepted?.value.ballot === body.abandoned) this.accepted = undefined;
        return;
      case "decision":
        if (!body.decision.proposal) throw unexpected(body);
        return this.decide(body.decision);
      case "awaited":
        return void (leader === this.current && this.ranks.awaiting(body.awaited.ranks));
      case "failure":
        return void (leader === this.current && this.ranks.failed(body.failure));
      default:
        throw unexpected(body);
    }
  }

  private choose(): void {
    const [lowest] = [...this.leaders].sort((a, b) => a.position - b.position);
    if (lowest === this.current) return;
    this.current = lowest;
    this.ranks.following(lowest?.position);
    this.vote();
  }

  private vote(): void {
    const { current, accepted } = this;
    if (!current?.ballot) return;
    const promised = (this.promised = Math.max(this.promised, current.ballot));
    const acceptance = { accepted: accepted?.value, attached: accepted?.attached ?? false, error: accepted?.error };
    current.stream.send({ $case: "vote", vote: { promised, ...acceptance, ...this.ranks.rankStates() } });
  }

  private accept(value: Accepted): void {
    if (value.ballot < this.promised || !value.proposal) return;
    this.promised = value.ballot;
    const accepted: Voter["accepted"] = (this.accepted = { value, attached: false });
    void this.ranks.attach(value.proposal).then((error) => {
      Object.assign(accepted, { attached: true, error });
      if (this.accepted === accepted) this.vote();
    });
  }

  private decide(decision: Decision): void {
    for (const { stream } of this.leaders) stream.send({ $case: "decision", decision });
    this.close();
    if (this.decision) return;
    this.decision = decision;
    this.ranks.decided(decision);
  }
}
