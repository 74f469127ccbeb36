// Builds the report that a user can attach to a bug. Fields are copied by name, so a new status field cannot leak into
// it.
import { hostname } from "node:os";
import { isIpAddress } from "../../core/platform/network/interfaces.js";
import { PairingState, type AgentStatus } from "../../common/api.js";
import { nameOf } from "../../common/names.js";
import { parseAddress } from "../../common/grpc/grpc.js";
import type { SelftestCall } from "../../common/agents/internal.js";
import { VERSION } from "../../common/versions.js";
import { Aliases } from "./aliases.js";
import { figuresOf, verdictOf } from "./figures.js";
import type { Node } from "./nodes.js";
import type { Outcome } from "./run.js";
import { BASELINE } from "./summary.js";

const nodeAlias = (index: number): string => `node#${index + 1}`;
const dpuAlias = (node: number, index: number): string => `${nodeAlias(node)}-dpu#${index + 1}`;

function* namesIn(nodes: readonly Node[]): Generator<[string | undefined, string]> {
  const machines = new Map<string | undefined, string>();
  // Cards often keep the name that they were flashed with.
  const add = (name: string | undefined, alias: string): unknown =>
    machines.set(name, machines.has(name) ? "<machine>" : alias);
  for (const [index, { name, target, status }] of nodes.entries()) {
    const listed = typeof target === "string" ? name : parseAddress(name, "a host").host;
    for (const each of [listed, status?.agent!.node]) yield* forms(each, nodeAlias(index));
    add(status?.agent!.name, nodeAlias(index));
    for (const [card, { peer }] of status?.pairings.entries() ?? []) add(peer?.name, dpuAlias(index, card));
  }
  for (const [name, alias] of machines) yield* forms(name, alias);
  // A DPU that was refused may have another node's certificate.
  for (const { peer } of nodes.flatMap(({ status }) => status?.pairings ?? [])) yield* forms(peer?.node, "<machine>");
  yield* forms(hostname(), "<this machine>");
  for (const user of [process.env.SUDO_USER, process.env.USER, process.env.LOGNAME])
    if (user !== "root" && user !== "offramp") yield [user, "<user>"];
}

/** Returns the name with and without its domain. IP addresses are left to `Aliases`, which numbers them. */
const forms = (name: string | undefined, alias: string): [string, string][] =>
  name && !isIpAddress(name) ? [name, name.split(".")[0]!].map((form) => [form, alias]) : [];

function describeAgent({ version, protocol, cards, inventory, load, address }: AgentStatus, aliases: Aliases): object {
  return {
    version: aliases.namesOnly(version),
    protocol,
    address: aliases.text(address),
    cards: cards.map(({ generation }) => ({ generation })),
    cpu: inventory?.cpu,
    architecture: inventory?.architecture,
    cores: inventory?.cores,
    memoryBytes: inventory?.memoryBytes,
    os: inventory && aliases.namesOnly(inventory.os),
    kernel: inventory && aliases.namesOnly(inventory.kernel),
    ports: load?.ports.map(({ name, ip, prefix, mtu }) => ({
      name: aliases.text(name),
      ip: aliases.text(ip),
      prefix,
      mtu,
    })),
    fabric: load?.fabric.map(({ link, count, whyNotRdma }) => ({ link, count, whyNotRdma: aliases.text(whyNotRdma) })),
  };
}

function describeNode({ status, whyNotDirect }: Node, index: number, aliases: Aliases): object {
  return {
    node: nodeAlias(index),
    host: status ? describeAgent(status.agent!, aliases) : null,
    dpus: status?.pairings.map(({ state, reason, link, whyNotRdma, warnings, peer }, card) => ({
      dpu: dpuAlias(index, card),
      state: nameOf(PairingState, state),
      reason: aliases.text(reason),
      link,
      whyNotRdma: aliases.text(whyNotRdma),
      warnings: warnings.map((warning) => aliases.text(warning)),
      ...(peer && describeAgent(peer, aliases)),
    })),
    ranks: whyNotDirect.map((why) => ({ direct: why === "", whyNotDirect: aliases.text(why) })),
  };
}

function describeCall({ placement, operation, type, op, memory, bytes }: SelftestCall): object {
  return { placement, operation, type, op, memory, bytes };
}

export function buildReport(outcome: Outcome, started: Date, seconds: number): object {
  const { nodes, ranks, lab, busy, checks, samples, faults } = outcome;
  const aliases = new Aliases(namesIn(nodes));
  // First, so that addresses have the same numbers whatever the errors say.
  const described = nodes.map((node, index) => describeNode(node, index, aliases));
  const indexes = new Map(nodes.map((node, index) => [node, index]));
  return {
    offramp: VERSION,
    nodejs: process.version,
    started: started.toISOString(),
    seconds,
    passed: faults.length === 0,
    errors: faults.map(({ nodes, code, message }) => ({
      nodes: nodes.map((node) => nodeAlias(indexes.get(node)!)),
      code,
      message: aliases.text(message),
    })),
    lab,
    otherGroupsRan: busy,
    ranks,
    baseline: BASELINE,
    // A failed run reports no figures.
    figures: faults.length > 0 ? [] : figuresOf(samples).map((each) => ({ ...each, verdict: verdictOf(each) })),
    nodes: described,
    checks: checks.map(describeCall),
    samples: samples.map((sample) => ({
      ...describeCall(sample.call!),
      algorithm: sample.algorithm,
      iterations: sample.iterations,
      seconds: sample.seconds,
      hostCpuSeconds: sample.hostCpuSeconds,
      overlapPercent: sample.overlapPercent,
    })),
  };
}
