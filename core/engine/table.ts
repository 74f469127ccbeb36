// A group's table lists its agents, and gives each rank's home agent and engine. These functions read a table, and
// derive a subgroup's table from it.
import type { Failure } from "../../common/api.js";
import { nameRanks } from "../../common/errors.js";
import type { Agent, RankLocation, Table } from "../../common/agents/internal.js";

const MAX_NODES_NAMED = 4;
const NAMES_NODES = / \(ranks? \d[^()]* (is|are) on [^()]*\)$/;

export const sizeOf = ({ locationIndexes }: Table): number => locationIndexes.length;

const locationOf = ({ locations, locationIndexes }: Table, rank: number): RankLocation =>
  locations[locationIndexes[rank]!]!;

export const homeOf = (table: Table, rank: number): Agent => table.agents[locationOf(table, rank).home]!;

export const engineOf = (table: Table, rank: number): Agent => table.agents[locationOf(table, rank).engine]!;

/** The ranks whose location passes the test. */
export function ranksWhere({ locations, locationIndexes }: Table, test: (location: RankLocation) => boolean): number[] {
  const passed = locations.map(test);
  const ranks: number[] = [];
  locationIndexes.forEach((location, rank) => passed[location] && ranks.push(rank));
  return ranks;
}

export function ranksSharingEngine(table: Table, rank: number): number[] {
  const own = locationOf(table, rank).engine;
  return ranksWhere(table, ({ engine }) => engine === own);
}

/** The agents that hold the group's sessions, in the order of their first ranks. */
export function homesOf(table: Table): { agent: Agent; ranks: number[] }[] {
  const homes = new Numbering<Agent, { agent: Agent; ranks: number[] }>();
  for (const rank of table.locationIndexes.keys()) {
    const agent = homeOf(table, rank);
    homes.get(agent, () => ({ agent, ranks: [] })).ranks.push(rank);
  }
  return homes.values;
}

/** Numbers keys in order of first use, and keeps a value for each. */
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

/** `ranks` lists ranks of the parent in their new order. An empty list means all ranks, in the old order. */
export function deriveTable(parent: Table, id: string, ranks: readonly number[]): Table {
  if (ranks.length === 0) return { ...parent, id, derived: true };
  const [agents, locations] = [new Numbering<number, Agent>(), new Numbering<RankLocation, RankLocation>()];
  const agentAt = (index: number): number => agents.numberOf(index, () => parent.agents[index]!);
  const locationIndexes = ranks.map((rank) => {
    const location = locationOf(parent, rank);
    return locations.numberOf(location, () => ({ home: agentAt(location.home), engine: agentAt(location.engine) }));
  });
  return { ...parent, id, derived: true, agents: agents.values, locations: locations.values, locationIndexes };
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
