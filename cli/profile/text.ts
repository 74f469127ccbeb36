// Formats a profile's text and table cells, for the terminal and for the HTML page.
import { printable } from "../../core/platform/text.js";
import { formatBytes } from "../../common/units.js";
import { formatNumber, formatSeconds } from "../bench/format.js";
import { formatTable } from "../table.js";
import { nameOf } from "./records.js";
import { type Part, type Profile, type Row, sum } from "./summary.js";

const TABLE_ROWS = 20;

export const percent = (share: number): string => `${(100 * share).toFixed(1)}%`;
export const time = (seconds: number): string =>
  seconds === 0 ? "0 s" : `${seconds < 0 ? "-" : ""}${formatSeconds(Math.abs(seconds))}`;
export const sizeOf = ({ sizeFrom }: Row): string => (sizeFrom ? `${formatBytes(sizeFrom)}+` : "-");
export const communicatorOf = ({ communicator }: Row): string => (communicator ? nameOf(communicator) : "-");
const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Groups the rows by key. The groups that took longest come first. */
export function groupBy(rows: Row[], keyOf: (row: Row) => string | null): [key: string, rows: Row[]][] {
  const groups = new Map<string, Row[]>();
  for (const row of rows) {
    const key = keyOf(row);
    if (key !== null) (groups.get(key) ?? groups.set(key, []).get(key)!).push(row);
  }
  return [...groups].sort(([, a], [, b]) => secondsOf(b) - secondsOf(a));
}

export const secondsOf = (rows: Row[]): number => sum(rows, (row) => row.seconds);

export function headlines(profile: Profile): string[][] {
  const line = (title: string, { seconds, share }: Part): string[] => [title, time(seconds), percent(share)];
  return [
    line(`The run, on ${counted(profile.ranks.length, "rank")}`, { seconds: profile.seconds, share: 1 }),
    line("Inside MPI", profile.inMpi),
    line("Estimated gain from the shim", profile.gain),
    line("The same with OFFRAMP_MPI_FLOATS=1", profile.gainWithFloats),
    line("Offloading Isend and Irecv could hide", profile.hideable),
  ];
}

/** The reasons why calls stay with MPI, numbered so that rows can refer to them. */
export const reasons = (profile: Profile): string[][] =>
  groupBy(profile.rows, (row) => row.reason).map(([reason, rows], index) => [
    `(${index + 1})`,
    percent(secondsOf(rows) / profile.seconds),
    counted(
      sum(rows, (row) => row.calls),
      "call",
    ),
    reason,
  ]);

/** The titles, and then the `limit` longest rows. */
export function cells(profile: Profile, limit: number): string[][] {
  const numbers = new Map(reasons(profile).map(([number, , , reason]) => [reason, number]));
  const orDash = (seconds: number | null): string => (seconds ? time(seconds) : "-");
  return [
    ["call", "size", "communicator", "calls", "bytes", "in MPI", "of run", "compute", "gain", "offloaded"],
    ...profile.rows
      .slice(0, limit)
      .map((row) => [
        row.call,
        sizeOf(row),
        communicatorOf(row),
        String(row.calls),
        row.bytes ? formatBytes(row.bytes) : "-",
        time(row.seconds),
        percent(row.seconds / profile.seconds),
        orDash(row.computeSeconds),
        orDash(row.gainSeconds),
        row.offloaded ? "yes" : row.reason ? `no ${numbers.get(row.reason)}` : "",
      ]),
  ];
}

export function footnotes({ rows, seconds, model, notes }: Profile, limit: number): string[] {
  const rest = rows.slice(limit);
  return [
    ...(rest.length
      ? [
          `Not shown: ${counted(rest.length, "row")}, with ${percent(secondsOf(rest) / seconds)} of the run. --json writes them all.`,
        ]
      : []),
    "Calls and bytes are sums over the ranks, and times are means. Compute is between a start and its completion.",
    `The estimate takes a DPU to need ${time(model.latencySeconds)} a call, and to move ` +
      `${formatNumber(model.bytesPerSecond / 1e9)} GB/s for ${counted(model.ranksPerDpu, "rank")}.`,
    ...notes,
  ];
}

export function formatProfile(profile: Profile): string {
  const why = reasons(profile);
  return [
    `offramp: profile of ${printable(profile.command.join(" "))}`,
    formatTable(headlines(profile)),
    ...(profile.rows.length ? [formatTable(cells(profile, TABLE_ROWS))] : []),
    ...(why.length ? [`Why calls stay with MPI:\n${formatTable(why)}`] : []),
    footnotes(profile, TABLE_ROWS).join("\n"),
  ].join("\n\n");
}
