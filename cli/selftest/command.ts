// What `offramp selftest` does.
import { closeSync, openSync, writeFileSync } from "node:fs";
import { printable } from "../../core/platform/text.js";
import { OfframpError, invalid, messageOf } from "../../common/errors.js";
import { counted } from "../bench/format.js";
import { readLabFile } from "../lab/lab-file.js";
import { interruptibly, statusOf } from "../lab/run.js";
import { findTargets, nameOfTarget, type TargetOptions } from "../status/targets.js";
import { buildReport } from "./report.js";
import { selftest } from "./run.js";
import { formatFault, formatSummary } from "./summary.js";

const FAULTS_SHOWN = 20;

export interface SelftestFlags extends TargetOptions {
  readonly seconds: number;
  readonly out?: string;
}

/** O_EXCL also refuses a symlink, which another user may have left for root. */
function create(path: string): number {
  try {
    return openSync(path, "wx", 0o644);
  } catch (error) {
    const why = (error as NodeJS.ErrnoException).code === "EEXIST" ? "it exists" : messageOf(error);
    throw invalid(printable(`cannot create the report ${path}: ${why}. Name another file with --out.`));
  }
}

/** Returns an exit status. */
export async function runSelftest({ seconds, out, ...options }: SelftestFlags): Promise<number> {
  const nodes = findTargets(options).map((target) => ({ target, name: nameOfTarget(target), whyNotDirect: [] }));
  const inLab = options.socket === undefined && readLabFile() !== undefined;
  const started = new Date();
  const path = out ?? `offramp-selftest-${started.toISOString().replace(/[-:]|\.\d+/g, "")}.json`;

  return interruptibly(async (signal) => {
    // Before the run, so that a bad path does not waste it.
    const file = create(path);
    console.error(`Testing ${counted(nodes.length, "node")} for about ${seconds} s.`);
    const outcome = await selftest(nodes, seconds, signal);
    outcome.lab ||= inLab;
    const { faults } = outcome;
    if (faults.length === 0) console.log(`${formatSummary(outcome)}\n`);
    for (const fault of faults.slice(0, FAULTS_SHOWN)) console.error(formatFault(fault));
    if (faults.length > FAULTS_SHOWN) console.error(`offramp: the report has ${faults.length - FAULTS_SHOWN} more`);
    try {
      writeFileSync(file, `${JSON.stringify(buildReport(outcome, started, seconds), null, 2)}\n`);
      closeSync(file);
    } catch (error) {
      throw new OfframpError("UNAVAILABLE", printable(`cannot write the report ${path}: ${messageOf(error)}`));
    }
    console.log(printable(`The report is ${path}. It calls the nodes node#1, node#2 and so on, in the order given.`));
    if (signal.aborted) return statusOf(signal.reason as NodeJS.Signals);
    return faults.length > 0 ? 1 : 0;
  });
}
