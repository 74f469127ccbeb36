import { printable } from "../../core/platform/text.js";
import { formatBytes } from "../../common/units.js";
import { getStatus } from "../agent-status.js";
import { askAll, findTargets, reportSilent, type TargetOptions } from "../status/targets.js";
import { formatTable } from "../table.js";
import { measureHops, type HopReport } from "./hops.js";

const HEADINGS = ["NODE", "HOP", "FROM", "TO", "LINK", "ROUND TRIP", "OUT", "BACK"];

const rate = (bytesPerSecond?: number): string => (bytesPerSecond ? `${formatBytes(bytesPerSecond)}/s` : "-");

const rowOf = ({ node, hop, from, to, link, roundTripMs, ...rates }: HopReport): string[] => [
  node,
  hop,
  from,
  to || "-",
  link === "dma" ? "dma (emulated)" : link || "-",
  roundTripMs === undefined ? "-" : `${roundTripMs.toFixed(3)} ms`,
  rate(rates.outBytesPerSecond),
  rate(rates.backBytesPerSecond),
];

export async function showPing(options: TargetOptions & { json?: boolean }): Promise<void> {
  const { answers, silent } = await askAll(findTargets(options), async (target) => ({
    target,
    status: await getStatus(target),
  }));
  const hops = await measureHops(answers);
  if (options.json) console.log(JSON.stringify({ hops, silent }, null, 2));
  else if (hops.length > 0) console.log(formatTable([HEADINGS, ...hops.map(rowOf)]));
  for (const { node, hop, to, error } of hops) {
    if (error === undefined) continue;
    console.error(printable(`offramp: ${node}: the ${hop} hop${to && ` to ${to}`} failed: ${error}`));
    process.exitCode = 1;
  }
  reportSilent(silent);
}
