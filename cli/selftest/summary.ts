// What the terminal shows of a selftest. Unlike the report, it uses the nodes' own names.
import { printable } from "../../core/platform/text.js";
import type { AgentStatus } from "../../common/api.js";
import { formatBytes } from "../../common/units.js";
import { counted, formatNumber, formatSeconds } from "../bench/format.js";
import { compressHostList } from "../hosts/compress.js";
import { formatTable } from "../table.js";
import { figuresOf, verdictOf, type Comparison, type Figures } from "./figures.js";
import { pairedDpus, type Fault, type Node } from "./nodes.js";
import type { Outcome } from "./run.js";

export const BASELINE =
  "The baseline is Offramp's own engine on the hosts' CPUs, with Node programs as ranks. " +
  "It is not MPI, which may be far faster than either, above all for small calls.";

const nameNodes = (nodes: readonly Node[]): string => compressHostList(nodes.map(({ name }) => name));

export const formatFault = ({ nodes, message }: Fault): string =>
  printable(`offramp: ${nodes.length > 0 ? `${nameNodes(nodes)}: ` : ""}${message}`);

const kinds = (links: string[]): string => [...new Set(links)].sort().join(" and ") || "not known";

function describePaths({ nodes, ranks }: Outcome): string[] {
  const pairings = nodes.flatMap(pairedDpus);
  const fabric = (agents: (AgentStatus | undefined)[]): string =>
    kinds(agents.flatMap((agent) => agent?.load?.fabric.map(({ link }) => link) ?? []));
  const reasons = nodes.flatMap(({ whyNotDirect }) => whyNotDirect.filter(Boolean));
  const indirect = nodes.filter(({ whyNotDirect }) => whyNotDirect.some(Boolean));
  const between = `Between DPUs: ${fabric(pairings.map(({ peer }) => peer))}. Between hosts: ${fabric(nodes.map(({ status }) => status?.agent))}.`;
  return [
    `Host to DPU: ${kinds(pairings.map(({ link }) => link))}. ${nodes.length > 1 ? between : "One node does not test the fabric; name more with --hosts."}`,
    reasons.length === 0
      ? "Every rank was direct: it called its DPU itself."
      : `${reasons.length} of ${ranks} ranks were not direct (${nameNodes(indirect)}), which costs host CPU: ${reasons[0]}`,
  ];
}

const titleOf = ({ bytes, memory }: Figures): string => `${formatBytes(bytes)}, ${memory} memory`;

function rowsOf(figures: Figures, small: boolean): string[][] {
  const row = (name: string, { dpu, host, ratio }: Comparison, format: (value: number) => string): string[] => [
    name,
    format(dpu),
    format(host),
    ratio === null ? "-" : ratio.toFixed(2),
  ];
  const rate = (bytesPerSecond: number): string => `${formatNumber(bytesPerSecond / 1e9)} GB/s`;
  const cpu = row("host CPU per call", figures.hostCpuSeconds, formatSeconds);
  const rows = small
    ? [row("latency", figures.seconds, formatSeconds), cpu]
    : [
        row("algorithm bandwidth", figures.algbwBytesPerSecond, rate),
        row("bus bandwidth", figures.busbwBytesPerSecond, rate),
        cpu,
        row("overlap", { ...figures.overlapPercent, ratio: null }, (percent) => `${percent.toFixed(0)}%`),
      ];
  return rows.map((cells, index) => [index === 0 ? titleOf(figures) : "", ...cells]);
}

/** Of a run with no fault. */
export function formatSummary(outcome: Outcome): string {
  const { nodes, ranks, lab, busy, checks, samples } = outcome;
  const figures = figuresOf(samples);
  const rows = figures.flatMap((each, index) => rowsOf(each, index === 0));
  const lines = (texts: (string | false)[]): string =>
    texts.flatMap((text) => (text ? printable(text) : [])).join("\n");
  return [
    lines([
      `Passed: ${checks.length} checked calls gave right results on ${ranks} ranks of ${counted(nodes.length, "node")}.`,
      ...describePaths(outcome),
    ]),
    formatTable([["ALLREDUCE", "", "ON DPUS", "ON HOSTS", "RATIO"], ...rows]),
    lines(figures.map((each) => `${titleOf(each)}: ${verdictOf(each)}.`)),
    lines([
      BASELINE,
      busy && "Other groups were running, and their load is in these figures.",
      lab &&
        "These nodes are a lab's. Its DPUs are emulated on the hosts' cores, so the figures say nothing of a card.",
    ]),
  ].join("\n\n");
}
