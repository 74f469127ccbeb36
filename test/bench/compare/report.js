// A run's tables, as Markdown.
import { formatNumber, formatSeconds } from "../../../dist/cli/bench/format.js";
import { formatBytes } from "../../../dist/common/units.js";
import { LARGE_BYTES } from "./contenders.js";
import { distinct, fastestPeer, median, spread, where } from "./samples.js";

function table([titles, ...rows]) {
  const widths = titles.map((title, column) => Math.max(3, title.length, ...rows.map((row) => row[column].length)));
  const line = (cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`;
  return [titles, widths.map((width) => "-".repeat(width)), ...rows].map(line).join("\n");
}

function cell(samples, figure, scale = 1) {
  const figures = spread(samples, figure);
  if (!figures) return "";
  const [middle, min, max] = Object.values(figures).map((value) => formatNumber(value * scale));
  return samples.length > 1 ? `${middle} (${min}-${max})` : middle;
}

/** The samples of each combination of `keys` that there is, in the order in which they were taken. */
const groupsBy = (samples, [key, ...rest]) =>
  key ? distinct(samples, key).flatMap((value) => groupsBy(where(samples, { [key]: value }), rest)) : [samples];

/** How our samples of one point stand against the fastest peer's: how many times less CPU, and a faster step. */
function against(ours, point) {
  const peer = fastestPeer(point);
  const times = (figure) => median(peer, figure) / median(ours, figure);
  return {
    peer: peer[0].name,
    cpu: times("hostCpuSecondsPerCall"),
    overlap: median(ours, "overlapPercent"),
    time: 1 / times("seconds"),
    step: times("stepSeconds"),
  };
}

function largeCalls(samples) {
  const large = samples.filter(({ bytes }) => bytes >= LARGE_BYTES);
  const rows = groupsBy(large, ["name", "operation", "nodes", "bytes"])
    .filter(([{ role }]) => role === "ours")
    .map((ours) => {
      const [{ name, operation, nodes, bytes }] = ours;
      const { peer, ...figures } = against(ours, where(large, { operation, nodes, bytes }));
      const shown = Object.entries(figures).map(([figure, value]) => {
        if (Number.isNaN(value)) return "";
        return figure === "overlap" ? `${Math.floor(value)}%` : `${formatNumber(value)}x`;
      });
      return [name, operation, String(nodes), formatBytes(bytes), peer, ...shown];
    });
  const titles = ["", "Collective", "Nodes", "Size", "Peer", "Less host CPU", "Overlap", "Time", "Faster step"];
  return rows.length > 0 ? ["## Against the fastest peer", table([titles, ...rows])] : [];
}

function breakEven(samples) {
  const lines = groupsBy(samples, ["nodes", "operation"]).filter((line) => distinct(line, "bytes").length > 2);
  const rows = lines.flatMap((line) =>
    groupsBy(where(line, { role: "ours" }), ["name"])
      .filter((ours) => spread(ours, "stepSeconds"))
      .map((ours) => {
        const points = groupsBy(ours, ["bytes"]).map((point) => {
          const [{ bytes }] = point;
          return { bytes, ...against(point, where(line, { bytes })) };
        });
        const from = (figure) => {
          const first = points[points.findLastIndex((point) => point[figure] <= 1) + 1];
          return first ? formatBytes(first.bytes) : "never";
        };
        return [ours[0].name, line[0].operation, String(line[0].nodes), from("cpu"), from("step")];
      }),
  );
  const titles = ["", "Collective", "Nodes", "Less host CPU from", "Faster step from"];
  return rows.length > 0 ? ["## From what size offload pays", table([titles, ...rows])] : [];
}

function figuresOf(line) {
  const rows = groupsBy(line, ["bytes", "name"]).map((point) => [
    formatBytes(point[0].bytes),
    point[0].name,
    cell(point, "seconds", 1000),
    cell(point, "hostCpuSecondsPerCall", 1000),
    cell(point, "overlapPercent"),
    ...["overallSeconds", "computeSeconds"].map((figure) => formatSeconds(median(point, figure))),
    cell(point, "stepSeconds", 1000),
  ]);
  const titles = ["Size", "", "Time, ms", "Host CPU per call, ms", "Overlap, %", "Overall", "Compute", "Step, ms"];
  return [`## ${line[0].operation} on ${line[0].nodes} nodes`, table([titles, ...rows])];
}

export function formatReport({ machine, samples }) {
  const rounds = distinct(samples, "round").length;
  const emulated = samples.some(({ name }) => name.includes("dma")) ? " The `dma` link is emulated." : "";
  const method = rounds > 1 ? `Medians of ${rounds} interleaved rounds, with their range.` : "One round.";
  const opening = `On ${machine}. ${method}${emulated}`;
  const figures = groupsBy(samples, ["nodes", "operation"]).flatMap(figuresOf);
  return [opening, ...largeCalls(samples), ...breakEven(samples), ...figures].join("\n\n");
}
