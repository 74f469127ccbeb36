// The joins that this agent's ranks are waiting for.
import { asOfframpError } from "../../../common/errors.js";
import type { TableDelivery, Tuning } from "../../../common/agents/internal.js";
import type { Entrant, LocalGroups } from "../local-group.js";
import type { Membership } from "../membership.js";
import type { Network } from "../network.js";
import { LocalJoin, type Applicant } from "./local-join.js";

export interface Wait {
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
}

export class Joins {
  /** By ticket. */
  readonly localJoins = new Map<number, LocalJoin>();
  /** Those that take more ranks. */
  private readonly open = new Map<string, LocalJoin>();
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
        const localJoin = [...this.localJoins.values()].find(({ waiting }) => waiting.has(applicant));
        localJoin?.withdraw([applicant], asOfframpError(signal.reason));
      };
      signal.addEventListener("abort", withdraw);
    });
  }

  /** If the localJoin has gone, the rendezvous hears so itself. An earlier run of this agent had the same tickets. */
  onTableDelivery(delivery: TableDelivery): void {
    const [own] = delivery.recipients;
    if (!own || delivery.table?.agents[own.agent]?.bootId !== this.network.self().bootId) return;
    this.localJoins.get(own.ticket)?.acceptTable(delivery);
  }

  /** The ranks that have no table yet. */
  applicants(): Applicant[] {
    return [...this.localJoins.values()].flatMap(({ hasTable, waiting }) => (hasTable ? [] : [...waiting.keys()]));
  }

  private enlist(applicant: Applicant, rendezvous: string): void {
    const { user, job, name } = applicant.terms;
    const key = JSON.stringify([user, job, name, rendezvous]);
    if (!this.open.has(key)) {
      const { network, groups, tuning } = this;
      const ticket = ++this.lastTicket;
      const localJoin: LocalJoin = new LocalJoin({ user, job, name, tuning, ticket }, rendezvous, {
        network,
        groups,
        closeDoors: () => this.open.get(key) === localJoin && this.open.delete(key),
        enlistAgain: (late) => this.enlist(late, rendezvous),
        over: () => this.localJoins.delete(ticket),
      });
      this.open.set(key, localJoin);
      this.localJoins.set(ticket, localJoin);
    }
    this.open.get(key)!.add(applicant);
  }
}
