// Splits and duplicates, at a rank's home agent. They need no rendezvous: every agent computes the same id and table
// from the parent's, and the engines do the rest (core/engine/subgroups.ts).
import { createHash } from "node:crypto";
import type { Failure } from "../../common/api.js";
import { OfframpError, Refusal, fromFailure } from "../../common/errors.js";
import type { Subgroup, Table } from "../../common/agents/internal.js";
import { pack } from "../../common/ranks.js";
import { tagInUse } from "../engine/subgroups.js";
import { deriveTable, withNodes } from "../engine/table.js";
import type { LocalGroups } from "./local-group.js";
import { subgroupTerms, type Membership } from "./membership.js";

export interface Derivation {
  readonly name: string;
  /** Ranks of the parent, in their new order. An empty list means all ranks, in the old order. */
  readonly ranks: readonly number[];
  readonly subgroup: Subgroup;
}

/** `name` must be unique among the parent's subgroups with those ranks. Only a split has a `sequence`. */
export function derivationOf(
  table: Table,
  name: string,
  ranks: readonly number[],
  sequence = Number.MAX_SAFE_INTEGER,
): Derivation {
  const packed = pack(ranks);
  const id = createHash("sha256").update(`${table.id}/${name}/`).update(packed).digest("hex").slice(0, 16);
  return { name, ranks, subgroup: { id, ranks: packed, sequence } };
}

export interface Asking {
  /** The client's number for the subgroup. */
  readonly number: number;
  readonly timeoutMs: number;
  /** If set, the subgroup fails on every rank with this error. */
  readonly refusal?: Failure;
}

export async function derive(
  groups: LocalGroups,
  parent: Membership,
  { name, ranks, subgroup }: Derivation,
  { number, timeoutMs, refusal }: Asking,
): Promise<Membership> {
  const { terms, table, port, rank } = parent;
  const { id } = subgroup;
  const newRank = ranks.length > 0 ? ranks.indexOf(rank) : rank;
  if (parent.lost) throw fromFailure(parent.error!);
  const earlier = groups.find(id);
  if (earlier?.members.has(newRank)) {
    const inUse = tagInUse([rank]);
    // Tell the engine too. Ranks that have left the earlier group see no clash, and would wait for this rank.
    if (!earlier.forming)
      parent.send({ $case: "derive", derive: { subgroup, rank, newRank, timeoutMs, refusal: inUse } });
    throw errorOf(inUse);
  }
  const group = groups.open(id, () => deriveTable(table, id, ranks));
  const member = group.add({ terms: subgroupTerms(terms, name), rank: newRank, port });
  const admission = parent.directLane ? member.admissionTo(parent.directLane, number) : undefined;
  parent.send({ $case: "derive", derive: { subgroup, rank, newRank, timeoutMs, admission, refusal } });
  parent.deriving++;
  const error = await member.attached();
  parent.deriving--;
  if (!error) {
    group.markDelivered([member]);
    return member;
  }
  void member.leave();
  throw errorOf(withNodes(table, (parent.lost && parent.lossOfEngine()) || error));
}

export function errorOf(failure: Failure): OfframpError {
  const error = fromFailure(failure);
  return failure.refused ? new Refusal(error.code, error.message, { ranks: error.ranks }) : error;
}
