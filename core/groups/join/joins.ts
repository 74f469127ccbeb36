// The joins that this agent's ranks are waiting for. A join has four steps:
//
// 1. Each agent sends its ranks to the rendezvous, on one stream (local-join.ts).
// 2. Once it has every rank, the rendezvous makes the group's table (rendezvous.ts) and sends it down a tree (tree.ts).
// 3. Each agent attaches its ranks to their engines, and reports Ready once those have connected to their neighbours.
// 4. The rendezvous sends Go, and the ranks get the group.
import { asOfframpError } from "../../../common/errors.js";
import type { TableDelivery, Tuning } from "../../../common/agents/internal.js";
import type { NewMember, LocalGroups } from "../local-group.js";
import type { Membership } from "../membership.js";
import type { Network } from "../network.js";
import { LocalJoin, type JoiningRank } from "./local-join.js";

export interface Wait {
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
}

export class Joins {
  /** By ticket. */
  readonly localJoins = new Map<number, LocalJoin>();
  /** The joins that still accept ranks. */
  private readonly open = new Map<string, LocalJoin>();
  private lastTicket = 0;

  constructor(
    private readonly network: Network,
    private readonly groups: LocalGroups,
    private readonly tuning: Tuning,
  ) {}

  /** The rendezvous enforces the timeout. */
  join(
    { terms, rank, port }: NewMember,
    size: number,
    rendezvous: string,
    { timeoutMs, signal }: Wait,
  ): Promise<Membership> {
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const joiner = { terms, rank, port, size, timeoutMs, resolve, reject };
      this.addRank(joiner, rendezvous);
      const withdraw = (): void => {
        const localJoin = [...this.localJoins.values()].find(({ waiting }) => waiting.has(joiner));
        localJoin?.withdraw([joiner], asOfframpError(signal.reason));
      };
      signal.addEventListener("abort", withdraw);
    });
  }

  /**
   * Ignores a table for a join that has ended, which the rendezvous notices by itself. It checks the boot id because an
   * earlier run of this agent used the same tickets.
   */
  onTableDelivery(delivery: TableDelivery): void {
    const [own] = delivery.recipients;
    if (!own || delivery.table?.agents[own.agent]?.bootId !== this.network.self().bootId) return;
    this.localJoins.get(own.ticket)?.acceptTable(delivery);
  }

  /** The ranks that have no table yet. */
  joiningRanks(): JoiningRank[] {
    return [...this.localJoins.values()].flatMap(({ hasTable, waiting }) => (hasTable ? [] : [...waiting.keys()]));
  }

  private addRank(joiner: JoiningRank, rendezvous: string): void {
    const { user, job, name } = joiner.terms;
    const key = JSON.stringify([user, job, name, rendezvous]);
    if (!this.open.has(key)) {
      const { network, groups, tuning } = this;
      const ticket = ++this.lastTicket;
      const localJoin: LocalJoin = new LocalJoin({ user, job, name, tuning, ticket }, rendezvous, {
        network,
        groups,
        stopAccepting: () => this.open.get(key) === localJoin && this.open.delete(key),
        moveToNextJoin: (late) => this.addRank(late, rendezvous),
        over: () => this.localJoins.delete(ticket),
      });
      this.open.set(key, localJoin);
      this.localJoins.set(ticket, localJoin);
    }
    this.open.get(key)!.add(joiner);
  }
}
