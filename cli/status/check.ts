// `offramp status --check`: whether nodes are fit for a job. It sends nothing over the fabric.
import { printable } from "../../core/platform/text.js";
import { SEVERITY } from "../doctor/check.js";
import { diagnoseNodes } from "../doctor/rack/diagnose.js";
import type { Fault } from "../doctor/rack/fault.js";
import { readNodes } from "../doctor/rack/gather.js";
import { fold } from "../doctor/rack/report.js";
import { findTargets, type TargetOptions } from "./targets.js";

/** These come to all nodes at once and stop no job, so a scheduler would drain a whole cluster that works. */
const isNotice = ({ id, state }: Fault): boolean =>
  state === "not checked" || (state === "warning" && ["certificates", "versions", "clocks"].includes(id));

export async function checkStatus(options: TargetOptions): Promise<void> {
  const targets = findTargets(options);
  const findings = fold(diagnoseNodes(await readNodes(targets)).faults.filter((fault) => !isNotice(fault)));
  const [first] = findings;
  if (!first) return;
  const where = targets.length === 1 && typeof targets[0] === "string" ? "" : `${first.nodes}: `;
  const more = findings.length > 1 ? ` (and ${findings.length - 1} more; see offramp doctor)` : "";
  console.log(printable(where + first.summary + more));
  process.exitCode = SEVERITY[first.state];
}
