// Collects a group's ranks from their agents, and makes the table. The rendezvous plays no part after the join.
import { OfframpError, asOfframpError, fromFailure, invalid, nameRanks, toFailure } from "../../../common/errors.js";
import type { Agent, Enlistment, JoinTerms } from "../../../common/agents/internal.js";
import { MAX_RANKS, MAX_TIMEOUT_MS } from "../../../common/limits.js";
import { toBitmap } from "../../../common/ranks.js";
import { Throttle } from "../clock.js";
import type { Network } from "../network.js";
import { unexpected, type Answered, type Request, type StreamHandler } from "../stream.js";
import { makeTable, type Site } from "./table.js";
import { subtrees } from "./tree.js";

/** How often the agents are told which ranks are still missing. */
const AWAITED_MS = 1000;

/** One agent that takes part in a join. */
interface Guest {
  readonly stream: Answered;
  readonly home: Agent;
  readonly terms: JoinTerms;
  readonly ranks: number[];
  /** By the engine's boot id. */
  readonly sites: Map<string, Site>;
}

class Meeting {
  private readonly guests = new Set<Guest>();
  /** Indexed by rank. */
  private readonly sites: (Site | undefined)[];
  private missing: number;
  private readonly unready = new Set<Guest>();
  private phase: "gathering" | "delivering" | "over" = "gathering";
  private readonly deadlines = new Map<number, () => void>();
  private readonly reports: Throttle;

  constructor(
    private readonly name: string,
    private readonly first: { rank: number; size: number },
    private readonly network: Network,
    /** Frees the group's name for the next join. */
    private readonly closeDoors: () => void,
  ) {
    this.sites = new Array<Site | undefined>((this.missing = first.size)).fill(undefined);
    this.reports = new Throttle(network.clock, AWAITED_MS, () => this.report());
  }

  enlist(guest: Guest, { applicants, engines, timeoutMs }: Enlistment): void {
    const { home, terms, sites } = guest;
    this.guests.add(guest);
    for (const { rank, size, engine: index } of applicants) {
      if (this.phase !== "gathering") return;
      const [engine, other] = [engines[index]!, this.sites[rank]];
      if (size !== this.first.size) {
        const sizes = `rank ${this.first.rank} passed ${this.first.size}; rank ${rank} passed ${size}`;
        return this.fail("MISMATCH", [this.first.rank, rank], `ranks disagree on its size: ${sizes}`);
      }
      if (other)
        return this.fail("MISMATCH", [rank], `rank ${rank} joined twice, on ${other.home.name} and on ${home.name}`);
      if (!sites.has(engine.bootId)) sites.set(engine.bootId, { home, engine, tuning: terms.tuning! });
      this.sites[rank] = sites.get(engine.bootId);
      guest.ranks.push(rank);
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

  ready(guest: Guest): void {
    if (this.unready.delete(guest) && this.unready.size === 0) this.finish();
  }

  lose({ home, ranks }: Guest, cause?: OfframpError): void {
    const how = `lost ${nameRanks(ranks)} on ${home.node} while joining${cause ? `: ${cause.message}` : ""}`;
    this.fail("PEER_LOST", ranks, how);
  }

  finish(error?: OfframpError): void {
    if (this.phase === "over") return;
    if (this.phase === "gathering") this.stopGathering();
    this.phase = "over";
    const failure = error && toFailure(error);
    for (const { stream } of this.guests) {
      stream.send(failure ? { $case: "failure", failure } : { $case: "go", go: {} });
      stream.close();
    }
  }

  private fail(code: OfframpError["code"], ranks: number[], why: string): void {
    this.finish(new OfframpError(code, `cannot form group ${JSON.stringify(this.name)}: ${why}`, { ranks }));
  }

  private awaited(): number[] {
    return [...this.sites.keys()].filter((rank) => !this.sites[rank]);
  }

  private expire(timeoutMs: number): void {
    const ranks = this.awaited();
    const remedy = "every rank must pass the same name and rendezvous";
    this.fail("TIMED_OUT", ranks, `${nameRanks(ranks)} did not join within ${timeoutMs} ms; ${remedy}`);
  }

  private report(): void {
    const awaited = { ranks: toBitmap(this.awaited(), this.sites.length) };
    for (const { stream } of this.guests) stream.send({ $case: "awaited", awaited });
  }

  private stopGathering(): void {
    this.closeDoors();
    this.reports.stop();
    for (const cancel of this.deadlines.values()) cancel();
  }

  /** The join's timeout ends here. The agents' own deadlines and the silence limit bound the rest. */
  private deliverTable(): void {
    try {
      const table = makeTable(this.network.newId(), this.sites as Site[]);
      this.stopGathering();
      this.phase = "delivering";
      const indexes = new Map(table.agents.map(({ bootId }, index) => [bootId, index]));
      for (const guest of this.guests) this.unready.add(guest);
      for (const guests of subtrees([...this.guests])) {
        const recipients = guests.map(({ home, terms: { ticket }, ranks }) => {
          return { agent: indexes.get(home.bootId)!, ticket, count: ranks.length };
        });
        guests[0]!.stream.send({ $case: "delivery", delivery: { table, recipients } });
      }
    } catch (error) {
      this.finish(asOfframpError(error));
    }
  }
}

function checkEnlistment({ applicants, engines, timeoutMs }: Enlistment, { home, terms }: Guest): void {
  const fits = applicants.every(({ rank, size, engine }) => rank < size && size <= MAX_RANKS && engines[engine]);
  const isOwn = engines.every(({ node }) => node === home.node);
  if (applicants.length > 0 && fits && isOwn && terms.tuning && timeoutMs <= MAX_TIMEOUT_MS) return;
  throw invalid("the enlistment is malformed");
}

export class Rendezvous {
  private readonly meetings = new Map<string, Meeting>();

  constructor(private readonly network: Network) {}

  receive(stream: Answered, home: Agent, terms: JoinTerms): StreamHandler<Request> {
    const guest: Guest = { stream, home, terms, ranks: [], sites: new Map() };
    let meeting: Meeting | undefined;
    return {
      message: (body) => {
        if (body.$case === "ready") return meeting?.ready(guest);
        if (body.$case === "failure") return meeting?.finish(fromFailure(body.failure));
        if (body.$case !== "enlistment") throw unexpected(body);
        checkEnlistment(body.enlistment, guest);
        (meeting ??= this.meetingFor(terms, body.enlistment)).enlist(guest, body.enlistment);
      },
      closed: (error, silent) => meeting?.lose(guest, silent ? error : undefined),
    };
  }

  private meetingFor({ user, job, name }: JoinTerms, { applicants }: Enlistment): Meeting {
    const key = JSON.stringify([user, job, name]);
    if (!this.meetings.has(key)) {
      this.meetings.set(key, new Meeting(name, applicants[0]!, this.network, () => this.meetings.delete(key)));
    }
    return this.meetings.get(key)!;
  }
}
