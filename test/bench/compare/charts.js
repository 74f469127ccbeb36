// Draws a figure against size, a panel for each collective on the fewest nodes, with gnuplot.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { formatBytes } from "../../../dist/common/units.js";
import { run } from "../isolated.js";
import { distinct, spread, where } from "./samples.js";

const CHARTS = [
  { file: "time.svg", figure: "seconds", title: "Time of a call, ms" },
  { file: "host-cpu.svg", figure: "hostCpuSecondsPerCall", title: "Host CPU per call and rank, ms" },
  { file: "step.svg", figure: "stepSeconds", title: "A step: start, work, wait, ms" },
];

function panel(line, figure, first) {
  const names = distinct(where(line, { bytes: line[0].bytes }), "name");
  const series = names.map((name) => where(line, { name })).filter((samples) => spread(samples, figure));
  const plots = series.map(([{ name, role }], index) => {
    const style = `lc ${index + 1} pt 7 ps 0.4 ${role === "ours" ? "lw 2.5" : "dt 2"}`;
    return `'-' with yerrorlines ${style} title '${name.replace("dma", "dma (emulated)")}'`;
  });
  const points = (samples) =>
    distinct(samples, "bytes").map((bytes) => {
      const figures = Object.values(spread(where(samples, { bytes }), figure));
      return [bytes, ...figures.map((seconds) => 1000 * seconds)].join(" ");
    });
  return [
    `set title '${line[0].operation}'; ${first ? "set key top left Left reverse" : "unset key"}`,
    `plot ${plots.join(", ")}`,
    ...series.flatMap((samples) => [...points(samples), "e"]),
  ];
}

export async function drawCharts(all, folder, scratch) {
  const nodes = Math.min(...distinct(all, "nodes"));
  const samples = where(all, { nodes });
  const lines = distinct(samples, "operation").map((operation) => where(samples, { operation }));
  const ticks = [8, 2 ** 10, 2 ** 15, 2 ** 20, 2 ** 26].map((bytes) => `'${formatBytes(bytes)}' ${bytes}`);
  for (const { file, figure, title } of CHARTS) {
    const script = [
      "set terminal svg size 900,680 font 'sans-serif,13' background 'white'; set output ARG1",
      `set logscale xy; set grid; set xtics (${ticks.join(", ")}); set xrange [4:${2 ** 27}]`,
      `set multiplot layout 2,2 title '${title}, on ${nodes} nodes'`,
      ...lines.flatMap((line, index) => panel(line, figure, index === 0)),
    ];
    writeFileSync(join(scratch, "chart.gp"), script.join("\n") + "\n");
    await run(["gnuplot", "-c", join(scratch, "chart.gp"), join(folder, file)]);
  }
}
