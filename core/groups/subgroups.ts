// Splits and duplicates, at the agent that holds a rank's session. There is no rendezvous: every agent works out the same
// id and table from the parent's, and the engines see to the rest (engine/subgroups.ts).
import { createHash } from "node:crypto";
import type { Failure } from "../../proto/api.js";
import { OfframpError, Refusal, fromFailure } from "../../proto/errors.js";
import type { Subgroup, Table } from "../../proto/internal.js";
import { pack } from "../../proto/ranks.js";
import { tagInUse } from "../engine/subgroups.js";
import { deriveTable, withNodes } from "../engine/table.js";
import type { LocalGroups } from "./local-group.js";
import { subgroupTerms, type Membership } from "./membership.js";

export interface Derivation {
  readonly name: string;
  /** The parent's, in their new order. None means all, in the old order. */
  readonly ranks: readonly number[];
  readonly subgroup: Subgroup;
}

/** `name` must tell it from the parent's other subgroups of those ranks. Only a split has a `sequence`. */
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

/** It fails on every rank that asks. */
export function refuseSubgroup(parent: Membership, { subgroup }: Derivation, refusal: Failure): OfframpError {
  parent.send({ $case: "derive", derive: { subgroup, rank: parent.rank, newRank: 0, refusal, timeoutMs: 0 } });
  return errorOf(withNodes(parent.table, refusal));
}

export async function derive(
  groups: LocalGroups,
  parent: Membership,
  { name, ranks, subgroup }: Derivation,
  /** The client's for the subgroup. */
  number: number,
  timeoutMs: number,
): Promise<Membership> {
  const { terms, table, port, rank } = parent;
  const { id } = subgroup;
  const newRank = ranks.length > 0 ? ranks.indexOf(rank) : rank;
  if (parent.lost) throw fromFailure(parent.error!);
  if (groups.find(id)?.members.has(newRank)) throw errorOf(tagInUse([rank]));
  const group = groups.open(id, () => deriveTable(table, id, ranks));
  const member = group.add({ terms: subgroupTerms(terms, name), rank: newRank, port });
  const admission = parent.directLane ? member.admissionTo(parent.directLane, number) : undefined;
  parent.send({ $case: "derive", derive: { subgroup, rank, newRank, timeoutMs, admission } });
  parent.deriving++;
  const error = await member.attached();
  parent.deriving--;
  if (!error) {
    group.handOut([member]);
    return member;
  }
  void member.leave();
  throw errorOf(withNodes(table, (parent.lost && parent.lossOfEngine()) || error));
}

function errorOf(failure: Failure): OfframpError {
  const error = fromFailure(failure);
  return failure.refused ? new Refusal(error.code, error.message, { ranks: error.ranks }) : error;
}
