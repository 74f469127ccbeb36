// Builds the Joined response, which describes a new group to a client.
import { Side, type Joined, type Member } from "../../common/api.js";
import type { Table } from "../../common/agents/internal.js";
import { pack } from "../../common/ranks.js";
import { homeOf } from "../engine/table.js";
import type { Membership } from "../groups/membership.js";

const NOTHING = new Uint8Array();

/**
 * Computed once for all of an agent's ranks. A duplicated group has its parent's `locationIndexes`, and shares the
 * entry.
 */
const known = new WeakMap<Table["locationIndexes"], Pick<Joined, "members" | "memberIndexes">>();

export const NO_GROUP: Joined = { rank: 0, members: [], memberIndexes: NOTHING, address: "", link: "", directLane: 0 };

export function joinedOf({ rank, table, port, terms, directLane }: Membership): Joined {
  const { locationIndexes } = table;
  if (!known.has(locationIndexes))
    known.set(locationIndexes, { members: membersOf(table), memberIndexes: pack(locationIndexes) });
  const { members, memberIndexes } = known.get(locationIndexes)!;
  return {
    rank,
    members: terms.compact ? members : locationIndexes.map((location) => members[location]!),
    memberIndexes: terms.compact ? memberIndexes : NOTHING,
    address: homeOf(table, rank).address,
    link: port.link.kind,
    directLane,
  };
}

/** Returns one Member for each rank location in the table. */
export function membersOf({ agents, locations, locationIndexes }: Table): Member[] {
  const rows = locations.map(({ home, engine }) => {
    const executedOn = agents[engine]!.side;
    const { node, side } = agents[home]!;
    // A host rank that runs on its own agent belongs to no card in particular.
    return { ranks: [] as number[], node, side, executedOn, card: executedOn === Side.DPU ? engine : undefined };
  });
  locationIndexes.forEach((location, rank) => rows[location]!.ranks.push(rank));
  const byNode = new Map<string, typeof rows>();
  for (const row of rows) if (!byNode.get(row.node)?.push(row)) byNode.set(row.node, [row]);
  return rows.map(({ node, side, executedOn, card }) => {
    const across = byNode.get(node)!.filter((other) => other.side !== side);
    const partners = across.filter((other) => card === undefined || other.card === undefined || other.card === card);
    return { node, side, executedOn, partners: partners.flatMap(({ ranks }) => ranks).sort((a, b) => a - b) };
  });
}
