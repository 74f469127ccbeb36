// Formats the table that `offramp bench` prints.
import { formatBytes } from "../../common/units.js";
import { OPERATIONS } from "./operations.js";
import type { Row, Settings, Setup } from "./settings.js";

/** Three significant digits, and never an exponent. */
export const formatNumber = (value: number): string =>
  value.toLocaleString("en-US", { minimumSignificantDigits: 3, maximumSignificantDigits: 3, useGrouping: false });

export function formatSeconds(seconds: number): string {
  if (seconds < 0.9995e-3) return `${formatNumber(seconds * 1e6)} µs`;
  return seconds < 0.9995 ? `${formatNumber(seconds * 1e3)} ms` : `${formatNumber(seconds)} s`;
}

const rate = (bytesPerSecond: number): string => (bytesPerSecond / 1e9).toFixed(3);
const orDash = (value: number | null, format: (value: number) => string): string =>
  value === null ? "-" : format(value);

// Widths are fixed, since rows are printed as they are measured.
const COLUMNS: [title: string, unit: string, width: number, cell: (row: Row) => string][] = [
  ["size", "", 10, (row) => formatBytes(row.bytes)],
  ["time", "", 7, (row) => formatSeconds(row.pureSeconds)],
  ["algbw", "GB/s", 6, (row) => orDash(row.algbwBytesPerSecond, rate)],
  ["busbw", "GB/s", 6, (row) => orDash(row.busbwBytesPerSecond, rate)],
  ["overlap", "", 7, (row) => orDash(row.overlapPercent, (percent) => `${percent.toFixed(0)}%`)],
  ["overall", "", 7, (row) => orDash(row.overallSeconds, formatSeconds)],
  ["compute", "", 7, (row) => orDash(row.computeSeconds, formatSeconds)],
  ["host CPU", "per call", 8, (row) => formatSeconds(row.hostCpuSecondsPerCall)],
  ["host CPU", "s/GiB", 8, (row) => orDash(row.hostCpuSecondsPerGiB, formatNumber)],
  ["algorithm", "", 0, (row) => row.algorithm],
];

const line = (cell: (column: (typeof COLUMNS)[number]) => string): string =>
  COLUMNS.map((column) => cell(column).padStart(column[2]))
    .join("  ")
    .trimEnd();

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function formatHeading({ operation, type, op, inPlace }: Settings, setup: Setup): string {
  const data = `, ${type}${OPERATIONS[operation].reduces ? ` ${op}` : ""}${inPlace ? ", in place" : ""}`;
  const where = { dpu: "the DPUs", host: "the hosts", both: "hosts and DPUs" }[setup.executedOn];
  const link = `${setup.link ? `, over the ${setup.link} link` : ""}${setup.emulated ? " (emulated)" : ""}`;
  const group = `${counted(setup.ranks, "rank")} on ${counted(setup.nodes, "node")}`;
  const title = `${operation}${operation === "barrier" || operation === "atomics" ? "" : data}: ${group}, run on ${where}${link}`;
  return [title, "", line(([name]) => name), line(([, unit]) => unit)].join("\n");
}

export const formatRow = (row: Row): string => line(([, , , cell]) => cell(row));
