// `offramp status --check`: whether nodes are fit for a job. It sends nothing over the fabric.
import { printable } from "../../core/platform/text.js";
import { SEVERITY } from "../doctor/check.js";
import { diagnoseNodes } from "../doctor/rack/diagnose.js";
import { failure, type Fault } from "../doctor/rack/fault.js";
import { readNodes } from "../doctor/rack/gather.js";
import { works, type Reading } from "../doctor/rack/readings.js";
import { mergeFaults } from "../doctor/rack/report.js";
import { findTargets, type TargetOptions } from "./targets.js";

/**
 * These warnings stop no job, and tend to affect all nodes at once. Reporting them would make a scheduler drain a
 * working cluster.
 */
const isHarmless = ({ id, state }: Fault): boolean =>
  state === "not checked" || (state === "warning" && ["certificates", "versions", "clocks", "mtu"].includes(id));

/** A card that has left the PCI bus leaves no other trace, once the host has rebooted. */
function lackOfDpus(reading: Reading, wanted: number): Fault[] {
  const { agent, pairings = [] } = reading.status ?? {};
  const paired = pairings.filter(works).length;
  if (!agent || paired >= wanted) return [];
  const why = agent.cards.length === 0 ? "no BlueField is on the PCI bus" : "see offramp doctor";
  return [failure("card", { reading }, `${paired} of ${wanted} DPUs are paired: ${why}`, [])];
}

export async function checkStatus({ dpus = 0, ...options }: TargetOptions & { dpus?: number }): Promise<void> {
  const targets = findTargets(options);
  const readings = await readNodes(targets);
  const faults = diagnoseNodes(readings).faults.filter((fault) => !isHarmless(fault));
  const failed = new Set(faults.filter(({ state }) => state === "failure").map(({ node }) => node));
  const lacking = readings.flatMap((reading) => (failed.has(reading.name) ? [] : lackOfDpus(reading, dpus)));
  const findings = mergeFaults([...faults, ...lacking]);
  const [first] = findings;
  if (!first) return;
  const where = targets.length === 1 && typeof targets[0] === "string" ? "" : `${first.nodes}: `;
  const more = findings.length > 1 ? ` (and ${findings.length - 1} more; see offramp doctor)` : "";
  console.log(printable(where + first.summary + more));
  process.exitCode = SEVERITY[first.state];
}
