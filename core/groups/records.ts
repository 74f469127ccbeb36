// The flight recorder's view of a group, for `offramp status --groups` and for the log.
import { GroupRecord } from "../../common/api.js";
import type { NewMember } from "./local-group.js";
import type { Membership } from "./membership.js";

/** `members` are one group's ranks at this agent. */
export function recordOf(members: readonly Membership[]): GroupRecord {
  const { terms, table, size } = members[0]!;
  const ranks = members
    .map(({ rank, terms, port, recorder, whyNotDirect }) => ({
      rank,
      pid: terms.pid,
      engine: port.agent().name,
      direct: !whyNotDirect,
      whyNotDirect,
      ...recorder.report(),
    }))
    .sort((a, b) => a.rank - b.rank);
  const error = members.find((member) => member.error)?.error;
  return GroupRecord.create({ id: table.id, name: terms.name, user: terms.user, job: terms.job, size, error, ranks });
}

/** Also asks the engines whom they are waiting for. */
export async function inspectGroup(members: readonly Membership[]): Promise<GroupRecord> {
  const inspections = (await Promise.all(members.map((member) => member.inspect()))).filter((one) => one !== undefined);
  return {
    ...recordOf(members),
    awaitedRanks: [...new Set(inspections.flatMap(({ awaitedRanks }) => awaitedRanks))].sort((a, b) => a - b),
    awaitedLinks: [...new Set(inspections.flatMap(({ awaitedLinks }) => awaitedLinks))],
  };
}

/** The record of ranks that are still waiting for a table. */
export function recordOfJoin(newMembers: readonly NewMember[], size: number, awaitedRanks: number[]): GroupRecord {
  const { name, user, job } = newMembers[0]!.terms;
  const ranks = newMembers.map(({ rank, terms, port }) => ({ rank, pid: terms.pid, engine: port.agent().name }));
  ranks.sort((a, b) => a.rank - b.rank);
  return GroupRecord.create({ name, user, job, size, joining: true, ranks, awaitedRanks });
}
