// Collects a group's ranks from their agents, and makes the table. The rendezvous plays no part after the join.
import { OfframpError, asOfframpError, fromFailure, invalid, nameRanks, toFailure } from "../../../common/errors.js";
import type { Agent, RankBatch, JoinTerms } from "../../../common/agents/internal.js";
import { MAX_RANKS, MAX_TIMEOUT_MS } from "../../../common/limits.js";
import { toBitmap } from "../../../common/ranks.js";
import { Throttle } from "../clock.js";
import type { Network } from "../network.js";
import { unexpected, type Answered, type Request, type StreamHandler } from "../stream.js";
import { makeTable, type RankAgents } from "./table.js";
import { subtrees } from "./tree.js";

/** How often the agents are told which ranks are still missing. */
const AWAITED_MS = 1000;

/** One agent that takes part in a join. */
interface Participant {
  readonly stream: Answered;
  readonly home: Agent;
  readonly terms: JoinTerms;
  readonly ranks: number[];
  /** By the engine's boot id. */
  readonly rankAgents: Map<string, RankAgents>;
}

class PendingJoin {
  private readonly participants = new Set<Participant>();
  /** Indexed by rank. */
  private readonly rankAgents: (RankAgents | undefined)[];
  private missing: number;
  private readonly unready = new Set<Participant>();
  private phase: "gathering" | "delivering" | "over" = "gathering";
  private readonly deadlines = new Map<number, () => void>();
  private readonly reports: Throttle;

  constructor(
    private readonly name: string,
    private readonly first: { rank: number; size: number },
    private readonly network: Network,
    /** Frees the group's name for the next join. */
    private readonly stopAccepting: () => void,
  ) {
    this.rankAgents = new Array<RankAgents | undefined>((this.missing = first.size)).fill(undefined);
    this.reports = new Throttle(network.clock, AWAITED_MS, () => this.report());
  }

  addBatch(participant: Participant, { ranks: batch, engines, timeoutMs }: RankBatch): void {
    const { home, terms, rankAgents } = participant;
    this.participants.add(participant);
    for (const { rank, size, engine: index } of batch) {
      if (this.phase !== "gathering") return;
      const [engine, other] = [engines[index]!, this.rankAgents[rank]];
      if (size !== this.first.size) {
        const sizes = `rank ${this.first.rank} passed ${this.first.size}; rank ${rank} passed ${size}`;
        return this.fail("MISMATCH", [this.first.rank, rank], `ranks disagree on its size: ${sizes}`);
      }
      if (other)
        return this.fail("MISMATCH", [rank], `rank ${rank} joined twice, on ${other.home.name} and on ${home.name}`);
      if (!rankAgents.has(engine.bootId)) rankAgents.set(engine.bootId, { home, engine, tuning: terms.tuning! });
      this.rankAgents[rank] = rankAgents.get(engine.bootId);
      participant.ranks.push(rank);
      if (--this.missing === 0) return this.deliverTable();
    }
    this.reports.want();
    // An earlier rank with the same timeout has the earlier deadline.
    if (this.deadlines.has(timeoutMs)) return;
    this.deadlines.set(
      timeoutMs,
      this.network.clock.after(timeoutMs, () => this.expire(timeoutMs)),
    );
  }

  ready(participant: Participant): void {
    if (this.unready.delete(participant) && this.unready.size === 0) this.finish();
  }

  lose({ home, ranks }: Participant, cause?: OfframpError): void {
    const how = `lost ${nameRanks(ranks)} on ${home.node} while joining${cause ? `: ${cause.message}` : ""}`;
    this.fail("PEER_LOST", ranks, how);
  }

  finish(error?: OfframpError): void {
    if (this.phase === "over") return;
    if (this.phase === "gathering") this.stopGathering();
    this.phase = "over";
    const failure = error && toFailure(error);
    for (const { stream } of this.participants) {
      stream.send(failure ? { $case: "failure", failure } : { $case: "go", go: {} });
      stream.close();
    }
  }

  private fail(code: OfframpError["code"], ranks: number[], why: string): void {
    this.finish(new OfframpError(code, `cannot form group ${JSON.stringify(this.name)}: ${why}`, { ranks }));
  }

  private awaited(): number[] {
    return [...this.rankAgents.keys()].filter((rank) => !this.rankAgents[rank]);
  }

  private expire(timeoutMs: number): void {
    const ranks = this.awaited();
    const remedy = "every rank must pass the same name and rendezvous";
    this.fail("TIMED_OUT", ranks, `${nameRanks(ranks)} did not join within ${timeoutMs} ms; ${remedy}`);
  }

  private report(): void {
    const awaited = { ranks: toBitmap(this.awaited(), this.rankAgents.length) };
    for (const { stream } of this.participants) stream.send({ $case: "awaited", awaited });
  }

  private stopGathering(): void {
    this.stopAccepting();
    this.reports.stop();
    for (const cancel of this.deadlines.values()) cancel();
  }

  /** The join's timeout ends here. The agents' own deadlines and the silence limit bound the rest. */
  private deliverTable(): void {
    try {
      const table = makeTable(this.network.newId(), this.rankAgents as RankAgents[]);
      this.stopGathering();
      this.phase = "delivering";
      const indexes = new Map(table.agents.map(({ bootId }, index) => [bootId, index]));
      for (const participant of this.participants) this.unready.add(participant);
      for (const participants of subtrees([...this.participants])) {
        const recipients = participants.map(({ home, terms: { ticket }, ranks }) => {
          return { agent: indexes.get(home.bootId)!, ticket, count: ranks.length };
        });
        participants[0]!.stream.send({ $case: "delivery", delivery: { table, recipients } });
      }
    } catch (error) {
      this.finish(asOfframpError(error));
    }
  }
}

function checkBatch({ ranks: batch, engines, timeoutMs }: RankBatch, { home, terms }: Participant): void {
  const fits = batch.every(({ rank, size, engine }) => rank < size && size <= MAX_RANKS && engines[engine]);
  const isOwn = engines.every(({ node }) => node === home.node);
  if (batch.length > 0 && fits && isOwn && terms.tuning && timeoutMs <= MAX_TIMEOUT_MS) return;
  throw invalid("the batch of ranks is malformed");
}

export class Rendezvous {
  private readonly pendingJoins = new Map<string, PendingJoin>();

  constructor(private readonly network: Network) {}

  receive(stream: Answered, home: Agent, terms: JoinTerms): StreamHandler<Request> {
    const participant: Participant = { stream, home, terms, ranks: [], rankAgents: new Map() };
    let join: PendingJoin | undefined;
    return {
      message: (body) => {
        if (body.$case === "ready") return join?.ready(participant);
        if (body.$case === "failure") return join?.finish(fromFailure(body.failure));
        if (body.$case !== "rankBatch") throw unexpected(body);
        checkBatch(body.rankBatch, participant);
        (join ??= this.joinFor(terms, body.rankBatch)).addBatch(participant, body.rankBatch);
      },
      closed: (error, silent) => join?.lose(participant, silent ? error : undefined),
    };
  }

  private joinFor({ user, job, name }: JoinTerms, { ranks: batch }: RankBatch): PendingJoin {
    const key = JSON.stringify([user, job, name]);
    if (!this.pendingJoins.has(key)) {
      this.pendingJoins.set(key, new PendingJoin(name, batch[0]!, this.network, () => this.pendingJoins.delete(key)));
    }
    return this.pendingJoins.get(key)!;
  }
}
