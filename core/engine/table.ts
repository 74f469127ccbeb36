// Reading a group's table, and deriving a subgroup's from it.
import type { Failure } from "../../common/api.js";
import { nameRanks } from "../../common/errors.js";
import type { Agent, Seat, Table } from "../../common/agents/internal.js";

const MAX_NODES_NAMED = 4;
const NAMES_NODES = / \(ranks? \d[^()]* (is|are) on [^()]*\)$/;

export const sizeOf = ({ seatIndexes }: Table): number => seatIndexes.length;

const seatOf = ({ seats, seatIndexes }: Table, rank: number): Seat => seats[seatIndexes[rank]!]!;

export const homeOf = (table: Table, rank: number): Agent => table.agents[seatOf(table, rank).home]!;

export const engineOf = (table: Table, rank: number): Agent => table.agents[seatOf(table, rank).engine]!;

/** The ranks whose seat passes the test. */
export function ranksWhere({ seats, seatIndexes }: Table, test: (seat: Seat) => boolean): number[] {
  const passed = seats.map(test);
  const ranks: number[] = [];
  seatIndexes.forEach((seat, rank) => passed[seat] && ranks.push(rank));
  return ranks;
}

export function ranksSharingEngine(table: Table, rank: number): number[] {
  const own = seatOf(table, rank).engine;
  return ranksWhere(table, ({ engine }) => engine === own);
}

/** The agents that hold the group's sessions, in the order of their first ranks. */
export function homesOf(table: Table): { agent: Agent; ranks: number[] }[] {
  const homes = new Numbering<Agent, { agent: Agent; ranks: number[] }>();
  for (const rank of table.seatIndexes.keys()) {
    const agent = homeOf(table, rank);
    homes.get(agent, () => ({ agent, ranks: [] })).ranks.push(rank);
  }
  return homes.values;
}

/** Numbers keys as they first come, and keeps a value for each. */
export class Numbering<Key, Value> {
  readonly values: Value[] = [];
  private readonly numbers = new Map<Key, number>();

  numberOf(key: Key, make: () => Value): number {
    if (!this.numbers.has(key)) this.numbers.set(key, this.values.push(make()) - 1);
    return this.numbers.get(key)!;
  }

  get(key: Key, make: () => Value): Value {
    return this.values[this.numberOf(key, make)]!;
  }
}

/** `ranks` are the parent's, in their new order. None means all, in the old order. */
export function deriveTable(parent: Table, id: string, ranks: readonly number[]): Table {
  if (ranks.length === 0) return { ...parent, id, derived: true };
  const [agents, seats] = [new Numbering<number, Agent>(), new Numbering<Seat, Seat>()];
  const agentAt = (index: number): number => agents.numberOf(index, () => parent.agents[index]!);
  const seatIndexes = ranks.map((rank) => {
    const seat = seatOf(parent, rank);
    return seats.numberOf(seat, () => ({ home: agentAt(seat.home), engine: agentAt(seat.engine) }));
  });
  return { ...parent, id, derived: true, agents: agents.values, seats: seats.values, seatIndexes };
}

/** Adds to the message which nodes the blamed ranks are on, unless it says so already. */
export function withNodes(table: Table, failure: Failure): Failure {
  const { message, ranks } = failure;
  if (NAMES_NODES.test(message)) return failure;
  const nodes = new Numbering<string, { node: string; ranks: number[] }>();
  for (const rank of ranks) {
    if (rank >= sizeOf(table)) continue;
    const { node } = homeOf(table, rank);
    nodes.get(node, () => ({ node, ranks: [] })).ranks.push(rank);
  }
  const [, said] = / agent of ([^\s:]+)/.exec(message) ?? [];
  if (nodes.values.every(({ node }) => node === said)) return failure;
  const named = nodes.values
    .slice(0, MAX_NODES_NAMED)
    .map(({ node, ranks }) => `${nameRanks(ranks)} ${ranks.length === 1 ? "is" : "are"} on ${node}`);
  const more = nodes.values.length - named.length;
  if (more > 0) named.push(`the rest are on ${more} more ${more === 1 ? "node" : "nodes"}`);
  return { ...failure, message: `${message} (${named.join("; ")})` };
}
