// The joins that this agent's ranks are waiting for.
import { asOfframpError } from "../../../common/errors.js";
import type { Seating, Tuning } from "../../../common/agents/internal.js";
import type { Entrant, LocalGroups } from "../local-group.js";
import type { Membership } from "../membership.js";
import type { Network } from "../network.js";
import { Party, type Applicant } from "./local-join.js";

export interface Wait {
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
}

export class Joins {
  /** By ticket. */
  readonly parties = new Map<number, Party>();
  /** Those that take more ranks. */
  private readonly open = new Map<string, Party>();
  private lastTicket = 0;

  constructor(
    private readonly network: Network,
    private readonly groups: LocalGroups,
    private readonly tuning: Tuning,
  ) {}

  /** The rendezvous owns the deadline. */
  join(
    { terms, rank, port }: Entrant,
    size: number,
    rendezvous: string,
    { timeoutMs, signal }: Wait,
  ): Promise<Membership> {
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const applicant = { terms, rank, port, size, timeoutMs, resolve, reject };
      this.enlist(applicant, rendezvous);
      const withdraw = (): void => {
        const party = [...this.parties.values()].find(({ waiting }) => waiting.has(applicant));
        party?.withdraw([applicant], asOfframpError(signal.reason));
      };
      signal.addEventListener("abort", withdraw);
    });
  }

  /** If the party has gone, the rendezvous hears so itself. An earlier run of this agent had the same tickets. */
  onSeating(seating: Seating): void {
    const [own] = seating.recipients;
    if (!own || seating.table?.agents[own.agent]?.bootId !== this.network.self().bootId) return;
    this.parties.get(own.ticket)?.seat(seating);
  }

  /** The ranks that have no table yet. */
  applicants(): Applicant[] {
    return [...this.parties.values()].flatMap(({ seated, waiting }) => (seated ? [] : [...waiting.keys()]));
  }

  private enlist(applicant: Applicant, rendezvous: string): void {
    const { user, job, name } = applicant.terms;
    const key = JSON.stringify([user, job, name, rendezvous]);
    if (!this.open.has(key)) {
      const { network, groups, tuning } = this;
      const ticket = ++this.lastTicket;
      const party: Party = new Party({ user, job, name, tuning, ticket }, rendezvous, {
        network,
        groups,
        closeDoors: () => this.open.get(key) === party && this.open.delete(key),
        enlistAgain: (late) => this.enlist(late, rendezvous),
        over: () => this.parties.delete(ticket),
      });
      this.open.set(key, party);
      this.parties.set(ticket, party);
    }
    this.open.get(key)!.add(applicant);
  }
}
