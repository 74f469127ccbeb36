// Offramp beside Open MPI: an in-place f32 sum between two nodes, in one run and on the same network.
// Usage: npm run bench -- [--size 16M] [--rounds 5] [--iterations 100] [--json]
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { formatNumber } from "../../dist/cli/bench/format.js";
import { parseSizes } from "../../dist/cli/bench/sizes.js";
import { CLI } from "../../dist/cli/lab/agent.js";
import { splitCores } from "../../dist/cli/lab/cores.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { formatTable } from "../../dist/cli/table.js";
import { formatBytes } from "../../dist/proto/units.js";
import { measureOpenMpi, runIsolated } from "./open-mpi.js";

function readFlags() {
  const text = (value) => ({ type: "string", default: value });
  const options = { size: text("16M"), rounds: text("5"), iterations: text("100"), json: { type: "boolean" } };
  const { values } = parseArgs({ options });
  const [bytes, ...others] = parseSizes(values.size);
  if (others.length > 0 || bytes % 4 !== 0) throw new Error("--size takes one size, a multiple of 4 bytes");
  for (const name of ["rounds", "iterations"]) {
    if (!/^[1-9]\d{0,3}$/.test(values[name])) throw new Error(`--${name} takes a number from 1 to 9999`);
  }
  return { bytes, rounds: Number(values.rounds), iterations: Number(values.iterations), json: values.json };
}

async function measureOfframp(link, { bytes, iterations, signal }) {
  const lab = [process.execPath, CLI, "lab", "--nodes", 2, "--pin", "--link", link];
  const bench = ["offramp", "bench", "allreduce", "--in-place", "--sizes", bytes, "--iterations", iterations, "--json"];
  const report = JSON.parse(await runIsolated([...lab, "--", ...bench], { signal }));
  if (report.nodes !== 2 || report.executedOn !== "dpu" || report.link !== link) {
    throw new Error(`the lab did not run what was asked: ${JSON.stringify(report)}`);
  }
  const [row] = report.rows;
  return { ...row, startAndWaitSeconds: row.pureSeconds };
}

/** MPI is credited with the better of its two calls. Only MPI_Iallreduce can overlap. */
async function measureMpi(cores, job) {
  const { allreduce, iallreduce } = await measureOpenMpi({ ...job, cores });
  const best = (figure) => ({ [figure]: Math.min(allreduce[figure], iallreduce[figure]) });
  return {
    ...iallreduce,
    ...best("pureSeconds"),
    ...best("hostCpuSecondsPerGiB"),
    blockingSeconds: allreduce.pureSeconds,
    startAndWaitSeconds: iallreduce.pureSeconds,
  };
}

const COLUMNS = [
  { figure: "blockingSeconds", title: "blocking ms", scale: 1000 },
  { figure: "startAndWaitSeconds", title: "start+wait ms", scale: 1000 },
  { figure: "overallSeconds", title: "overall ms", scale: 1000 },
  { figure: "computeSeconds", title: "compute ms", scale: 1000 },
  { figure: "overlapPercent", title: "overlap %", scale: 1 },
  { figure: "hostCpuSecondsPerGiB", title: "host CPU s/GiB", scale: 1 },
];

function summarize(samples, figure) {
  const sorted = samples.map((sample) => sample[figure]).sort((a, b) => a - b);
  const median = (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
  return { median, min: sorted[0], max: sorted.at(-1) };
}

function cell(samples, { figure, scale }) {
  if (!(figure in samples[0])) return "-";
  const [median, min, max] = Object.values(summarize(samples, figure)).map((value) => formatNumber(value * scale));
  return `${median} (${min}-${max})`;
}

function judge(ours, theirs) {
  const median = (samples, figure) => summarize(samples, figure).median;
  const ratio = (figure) => median(ours, figure) / median(theirs, figure);
  const [cpu, overlap, time] = [ratio("hostCpuSecondsPerGiB"), median(ours, "overlapPercent"), ratio("pureSeconds")];
  return [
    { name: "host CPU, over MPI's", value: cpu, unit: "x", target: "at most 0.1x", met: cpu <= 0.1 },
    { name: "overlap", value: overlap, unit: "%", target: "at least 85%", met: overlap >= 85 },
    { name: "time, over MPI's faster call", value: time, unit: "x", target: "at most 1.5x", met: time <= 1.5 },
  ];
}

function print({ bytes, rounds, iterations, machine, contenders, targets }) {
  const figures = contenders.map(({ name, samples }) => [name, ...COLUMNS.map((column) => cell(samples, column))]);
  const verdicts = targets.map(({ name, value, unit, target, met }) => {
    return [name, formatNumber(value) + unit, target, met ? "met" : "MISSED"];
  });
  console.log(`In-place f32 sum of ${formatBytes(bytes)} between 2 nodes, on ${machine}`);
  console.log(`Median (min-max) of ${rounds} rounds of ${iterations} calls\n`);
  console.log(formatTable([["", ...COLUMNS.map(({ title }) => title)], ...figures]));
  console.log(`\n${contenders[0].name} against ${contenders[2].name}\n`);
  console.log(formatTable([["", "measured", "target", ""], ...verdicts]));
}

async function compare(signal) {
  const { json, ...flags } = readFlags();
  const job = { bytes: flags.bytes, iterations: flags.iterations, signal };
  const { host, dpu } = splitCores();
  const all = host.length + dpu.length;
  const contenders = [
    { name: "Offramp, dma (emulated)", measure: () => measureOfframp("dma", job) },
    { name: "Offramp, tcp", measure: () => measureOfframp("tcp", job) },
    { name: `Open MPI, ${dpu.length} of ${all} cores`, measure: () => measureMpi(dpu, job) },
    { name: "Open MPI, every core", measure: () => measureMpi(undefined, job) },
  ].map((contender) => ({ ...contender, samples: [] }));

  // Interleaved, so that a slow spell of the machine falls on all alike.
  for (let round = 1; round <= flags.rounds; round++) {
    console.error(`round ${round} of ${flags.rounds}`);
    for (const { measure, samples } of contenders) samples.push(await measure());
  }
  const targets = judge(contenders[0].samples, contenders[2].samples);
  const report = { ...flags, machine: `${all} cores of ${cpus()[0].model}`, contenders, targets };
  if (json) console.log(JSON.stringify(report, null, 2));
  else print(report);
  return 0;
}

process.exitCode = await interruptibly(compare).catch((error) => {
  console.error(`bench: ${error.message}`);
  return 1;
});
