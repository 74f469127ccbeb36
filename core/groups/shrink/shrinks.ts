// The groups that this agent can vote on: those with a rank here, and the most recent ones whose ranks have left.
import type { Table } from "../../../common/agents/internal.js";
import { ranksWhere } from "../../engine/table.js";
import type { LocalGroups } from "../local-group.js";
import type { Network } from "../network.js";
import { Shrink, type PastGroups } from "./shrink.js";

/** Beyond this many, the oldest group is forgotten. That can only make its quorum harder to reach. */
const MAX_PAST_GROUPS = 4096;

export class Shrinks implements PastGroups {
  /** By group id, created on demand. */
  readonly all = new Map<string, Shrink>();
  /** This agent's ranks in each group that they have all left. */
  private readonly past = new Map<string, number[]>();

  constructor(
    private readonly network: Network,
    private readonly groups: LocalGroups,
  ) {}

  find(id: string): Shrink | undefined {
    if (this.all.has(id)) return this.all.get(id);
    const table = this.groups.find(id)?.table;
    const ranks = table ? this.ownRanks(table) : this.past.get(id);
    if (ranks) this.all.set(id, new Shrink(id, ranks, this.network, this.groups, this));
    return this.all.get(id);
  }

  emptied(table: Table): void {
    this.remember(table.id, this.ownRanks(table));
  }

  remember(id: string, ranks: number[]): void {
    this.past.set(id, ranks);
    if (this.past.size <= MAX_PAST_GROUPS) return;
    const [oldest] = this.past.keys();
    this.past.delete(oldest!);
    if (this.groups.find(oldest!)) return;
    this.all.get(oldest!)?.voter.close();
    this.all.delete(oldest!);
  }

  /** Keeps a group that has been voted on, because a Paxos acceptor must keep its promises. */
  forget(id: string): void {
    if (!this.all.has(id)) this.past.delete(id);
  }

  private ownRanks(table: Table): number[] {
    const { bootId } = this.network.self();
    return ranksWhere(table, ({ home }) => table.agents[home]!.bootId === bootId);
  }
}
