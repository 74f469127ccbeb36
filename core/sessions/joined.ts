// What a client is told of a group that it has joined.
import { Side, type Joined, type Member } from "../../common/api.js";
import type { Table } from "../../common/agents/internal.js";
import { pack } from "../../common/ranks.js";
import { homeOf } from "../engine/table.js";
import type { Membership } from "../groups/membership.js";

const NOTHING = new Uint8Array();

/** Worked out once for all of an agent's ranks. A duplicate shares its parent's `seatIndexes`, and so this too. */
const known = new WeakMap<Table["seatIndexes"], Pick<Joined, "members" | "memberIndexes">>();

export const NO_GROUP: Joined = { rank: 0, members: [], memberIndexes: NOTHING, address: "", link: "", directLane: 0 };

export function joinedOf({ rank, table, port, terms, directLane }: Membership): Joined {
  const { seatIndexes } = table;
  if (!known.has(seatIndexes)) known.set(seatIndexes, { members: membersOf(table), memberIndexes: pack(seatIndexes) });
  const { members, memberIndexes } = known.get(seatIndexes)!;
  return {
    rank,
    members: terms.compact ? members : seatIndexes.map((seat) => members[seat]!),
    memberIndexes: terms.compact ? memberIndexes : NOTHING,
    address: homeOf(table, rank).address,
    link: port.link.kind,
    directLane,
  };
}

/** One for each seat. */
export function membersOf({ agents, seats, seatIndexes }: Table): Member[] {
  const rows = seats.map(({ home, engine }) => {
    const executedOn = agents[engine]!.side;
    const { node, side } = agents[home]!;
    // A host rank that runs on its own agent belongs to no card in particular.
    return { ranks: [] as number[], node, side, executedOn, card: executedOn === Side.DPU ? engine : undefined };
  });
  seatIndexes.forEach((seat, rank) => rows[seat]!.ranks.push(rank));
  const byNode = new Map<string, typeof rows>();
  for (const row of rows) if (!byNode.get(row.node)?.push(row)) byNode.set(row.node, [row]);
  return rows.map(({ node, side, executedOn, card }) => {
    const across = byNode.get(node)!.filter((other) => other.side !== side);
    const partners = across.filter((other) => card === undefined || other.card === undefined || other.card === card);
    return { node, side, executedOn, partners: partners.flatMap(({ ranks }) => ranks).sort((a, b) => a - b) };
  });
}
