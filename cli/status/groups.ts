// Formats `offramp status --groups`.
import { printable } from "../../core/platform/text.js";
import { Collective, DataType, ErrorCode, ReduceOp } from "../../common/api.js";
import type { CallRecord, GroupRecord, RankRecord } from "../../common/api.js";
import { isPointToPoint } from "../../common/calls/collectives.js";
import { nameOf } from "../../common/names.js";
import { nameRanks } from "../../common/errors.js";
import { formatBytes } from "../../common/units.js";
import { formatTable } from "../table.js";

/** How many calls are shown for each rank. The JSON has them all. */
const SHOWN = { recent: 3, pending: 5 };

/** Each agent reports its own ranks of a group. */
export function mergeGroups(records: readonly GroupRecord[]): GroupRecord[] {
  const groups = new Map<string, GroupRecord>();
  for (const record of records) {
    const key = record.joining ? JSON.stringify([record.user, record.job, record.name]) : record.id;
    const known = groups.get(key);
    groups.set(key, {
      ...record,
      error: known?.error ?? record.error,
      ranks: [...(known?.ranks ?? []), ...record.ranks].sort((a, b) => a.rank - b.rank),
      awaitedRanks: [...new Set([...(known?.awaitedRanks ?? []), ...record.awaitedRanks])].sort((a, b) => a - b),
      awaitedLinks: [...new Set([...(known?.awaitedLinks ?? []), ...record.awaitedLinks])],
    });
  }
  return [...groups.values()];
}

function describeCall({ sequence, collective, type, op, bytes, root }: CallRecord): string {
  const name = nameOf(Collective, collective);
  const pointToPoint = isPointToPoint(collective);
  const other = pointToPoint
    ? `${collective === Collective.SEND ? "to" : "from"} ${root ?? "any"}`
    : root !== undefined && `root ${root}`;
  const words = [
    !pointToPoint && `#${sequence}`,
    name,
    type && `${formatBytes(bytes)} ${nameOf(DataType, type)}`,
    op && nameOf(ReduceOp, op),
    other,
  ];
  return words.filter(Boolean).join(" ");
}

const duration = (ms: number): string => (ms < 1000 ? `${ms.toFixed(1)} ms` : `${(ms / 1000).toFixed(1)} s`);

function rowsOf({ rank, pid, engine, direct, whyNotDirect, recent, pending }: RankRecord): string[][] {
  const calls = [
    ...recent
      .slice(-SHOWN.recent)
      .map((call) => [describeCall(call), call.error ? ErrorCode[call.error.code] : "done", duration(call.elapsedMs)]),
    ...pending.slice(0, SHOWN.pending).map((call) => [describeCall(call), "pending", duration(call.elapsedMs)]),
  ];
  if (pending.length > SHOWN.pending) calls.push([`and ${pending.length - SHOWN.pending} more`, "pending", "-"]);
  const who = [String(rank), pid ? String(pid) : "-", engine, direct ? "direct" : whyNotDirect ? "agent" : "-"];
  return (calls.length > 0 ? calls : [["none yet", "", "-"]]).map((call, index) => [
    ...(index === 0 ? who : ["", "", "", ""]),
    ...call,
  ]);
}

/** One line for each reason. */
function whyNotDirect(ranks: readonly RankRecord[]): string[] {
  return [...new Set(ranks.map(({ whyNotDirect }) => whyNotDirect))].filter(Boolean).map((why) => {
    const alike = ranks.filter(({ whyNotDirect }) => whyNotDirect === why).map(({ rank }) => rank);
    return `  ${nameRanks(alike)} not direct: ${why}`;
  });
}

function formatGroup({
  name,
  user,
  job,
  size,
  joining,
  error,
  ranks,
  awaitedRanks,
  awaitedLinks,
}: GroupRecord): string {
  const lines = [
    `Group ${JSON.stringify(name)} of ${size}, user ${user}${job && `, job ${job}`}${joining ? ", joining" : ""}`,
    ...(error ? [`  ended with ${ErrorCode[error.code]}: ${error.message}`] : []),
    ...(awaitedRanks.length > 0 ? [`  waiting for ${nameRanks(awaitedRanks)}`] : []),
    ...awaitedLinks.map((link) => `  waiting for ${link}`),
    ...whyNotDirect(ranks),
  ];
  const table = formatTable([["RANK", "PID", "ENGINE", "WAY", "CALL", "STATE", "TIME"], ...ranks.flatMap(rowsOf)]);
  return [...lines.map(printable), table.replace(/^/gm, "  ")].join("\n");
}

export const formatGroups = (groups: readonly GroupRecord[]): string => groups.map(formatGroup).join("\n\n");
