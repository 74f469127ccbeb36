// `offramp doctor --hosts`.
import { findTargets, ownCertificateExpiry, type TargetOptions } from "../../status/targets.js";
import { dayOf } from "../../../core/platform/tls/expiry.js";
import { hostname } from "node:os";
import { SEVERITY, STATES, summarize } from "../check.js";
import { diagnoseNodes } from "./diagnose.js";
import { probeFaults } from "./fabric.js";
import type { Fault } from "./fault.js";
import { probeFabric, readNodes } from "./gather.js";
import { mergeFaults, formatFindings, pasteable } from "./report.js";

/** The fault for this command's own expired certificate. Every node would refuse it, though no node is at fault. */
function expiredHere({ expiresMs, ofAgent }: { expiresMs: number; ofAgent: boolean }): Fault {
  const node = hostname();
  const summary = `no node was asked: the certificate that this command shows expired on ${dayOf(expiresMs)}`;
  const remedy = ofAgent
    ? { remedies: [{ node, side: "host", command: "offramp enroll renew" } as const] }
    : { remedies: [], advice: "get a new one with `offramp certs user`" };
  return { id: "certificates", state: "failure", node, summary, ...remedy };
}

export async function showRackDiagnosis(options: TargetOptions & { json?: boolean }): Promise<void> {
  const targets = findTargets(options);
  const own = ownCertificateExpiry(options);
  const expired = own.expiresMs < Date.now();
  const readings = expired ? [] : await readNodes(targets);
  const { faults, engines } = diagnoseNodes(readings);
  const probes = await probeFabric(engines, targets);
  const findings = mergeFaults(expired ? [expiredHere(own)] : [...faults, ...probeFaults(probes)]);

  const names = new Set([hostname(), ...readings.filter(({ local }) => local).map(({ name }) => name)]);
  const here = { names, root: process.getuid!() === 0 };
  const worst = findings[0] ? SEVERITY[findings[0].state] : 0;
  const scope = { nodes: readings.length, probes: probes.length };
  if (options.json) {
    const withLines = findings.map((finding) => ({ ...finding, paste: pasteable(finding.remedies, here) }));
    console.log(JSON.stringify({ state: STATES[worst], ...scope, findings: withLines }, null, 2));
  } else {
    const tested =
      probes.length > 0
        ? `tested the fabric with ${probes.length} probes`
        : "had no two engines to test the fabric between";
    const lines = formatFindings(findings, here);
    const last = `Asked ${scope.nodes} ${scope.nodes === 1 ? "node" : "nodes"}, and ${tested}. ${summarize(findings)}`;
    console.log([...lines, ...(lines.length > 0 ? [""] : []), last].join("\n"));
  }
  process.exitCode = worst;
}
