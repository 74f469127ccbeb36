// One MPI program on two pinned nodes, with and without the shim.
// Usage: node test/bench/mpi-shim.js [--size 16M] [--rounds 3] [--iterations 20] [--json]
import { cpus } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { formatNumber } from "../../dist/cli/bench/format.js";
import { overlapOf } from "../../dist/cli/bench/measure.js";
import { parseSizes } from "../../dist/cli/bench/sizes.js";
import { startLab } from "../../dist/cli/lab/lab.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { formatTable } from "../../dist/cli/table.js";
import { buildShim } from "../../dist/clients/mpi/shim.js";
import { formatBytes } from "../../dist/proto/units.js";
import { mpirunOver, run, runIsolated } from "./isolated.js";
import { median } from "./median.js";

const SOURCE = fileURLToPath(new URL("mpi-shim.c", import.meta.url));
const MPICC = "mpicc.openmpi";
const MPIRUN = mpirunOver("lo");
const OVERLAP_TARGETS = { MPI_Alloc_mem: 90, malloc: 60 };
const SPEEDUP_TARGETS = { MPI_Alloc_mem: 1.4, malloc: 1 };
const EXTRA_COST_TARGET = 5;

function readFlags() {
  const text = (value) => ({ type: "string", default: value });
  const options = { size: text("16M"), rounds: text("3"), iterations: text("20"), json: { type: "boolean" } };
  const { values } = parseArgs({ options });
  for (const name of ["rounds", "iterations"]) {
    if (!/^[1-9]\d{0,3}$/.test(values[name])) throw new Error(`--${name} takes a number from 1 to 9999`);
  }
  return { ...values, bytes: parseSizes(values.size)[0], rounds: Number(values.rounds) };
}

async function measure(lab, { bytes, rounds, iterations }, signal) {
  const program = join(lab.folder, "program");
  await run([MPICC, "-O2", SOURCE, "-ldl", "-o", program]);
  const shim = { LD_PRELOAD: await buildShim(MPICC), OFFRAMP_MPI_REPORT: "1" };
  const job = async (variables, ...args) => {
    const ranks = lab.nodes.flatMap(({ host }) => [
      ":",
      "-n",
      1,
      "env",
      `OFFRAMP_SOCKET=${host.socket}`,
      program,
      ...args,
    ]);
    const command = ["sh", "-c", 'exec "$@" 2>&1', "merged", ...lab.nodes[0].host.enter, ...MPIRUN, ...ranks.slice(1)];
    const printed = await runIsolated(command, { signal, env: { ...process.env, TMPDIR: lab.folder, ...variables } });
    if (/plain MPI|offloaded 0,/.test(printed)) throw new Error(printed);
    return printed.match(/^{.*/gm).map((line) => JSON.parse(line));
  };
  // A new agent is slow until V8 has compiled its hot paths.
  for (let done = 0; done < 3; done++) await job(shim, "steps", bytes, 20);
  const samples = { plain: [], shim: [], small: [] };
  // Interleaved, so that a slow spell of the machine falls on both alike.
  for (let round = 1; round <= rounds; round++) {
    console.error(`round ${round} of ${rounds}`);
    const plain = await job({}, "steps", bytes, iterations);
    const work = plain.filter(({ memory }) => memory === "malloc").map((row) => row.work);
    samples.plain.push(plain);
    samples.shim.push(await job(shim, "steps", bytes, iterations, ...work));
    samples.small.push(await job({ LD_PRELOAD: shim.LD_PRELOAD }, "small"));
  }
  return samples;
}

function print({ bytes, rounds, iterations }, { plain, shim, small }) {
  const overlap = (row) => overlapOf(row.pureSeconds, row.overallSeconds, row.computeSeconds);
  const of = (samples, index, figure) => median(samples.map((rows) => figure(rows[index])));
  const ratio = (above, below, index, key) =>
    median(above.map((rows, round) => rows[index][key] / below[round][index][key]));
  const verdict = (target, met) => `${target}: ${met ? "met" : "MISSED"}`;

  const figures = plain[0].flatMap(({ call, memory }, index) =>
    Object.entries({ "Open MPI": plain, "with the shim": shim }).map(([name, samples]) => {
      const ms = (key) => formatNumber(1000 * of(samples, index, (row) => row[key]));
      const [percent, speedup] = [of(samples, index, overlap), ratio(plain, samples, index, "stepSeconds")];
      const [least, faster] = [OVERLAP_TARGETS[memory], SPEEDUP_TARGETS[memory]];
      const judged = samples === shim;
      return [
        ...[call, memory, name, ms("pureSeconds"), ms("overallSeconds"), ms("computeSeconds"), formatNumber(percent)],
        ...[judged ? verdict(least, percent >= least) : "", ms("stepSeconds"), `${formatNumber(speedup)}x`],
        judged && call === "MPI_Iallreduce" ? verdict(`${faster}x`, speedup >= faster) : "",
      ];
    }),
  );
  const costs = small[0].map(({ call }, index) => {
    const us = (key) => formatNumber(1e6 * of(small, index, (row) => row[key]));
    const extra = of(small, index, (row) => 100 * (row.shimSeconds / row.plainSeconds - 1));
    return [
      call,
      us("plainSeconds"),
      us("shimSeconds"),
      extra.toFixed(1),
      verdict(EXTRA_COST_TARGET, extra < EXTRA_COST_TARGET),
    ];
  });
  console.log(`${formatBytes(bytes)} between 2 nodes over the emulated dma link, on ${cpus()[0].model}`);
  console.log(`Medians of ${rounds} rounds of ${iterations} calls. A step's work lasts as long as Open MPI's call\n`);
  const titles = ["pure ms", "overall ms", "compute ms", "overlap %", "at least", "step ms", "speedup", "at least"];
  console.log(formatTable([["", "", "", ...titles], ...figures]));
  console.log(
    `\n${formatTable([["8 B, passed through", "Open MPI us", "with the shim us", "extra %", "under"], ...costs])}`,
  );
}

async function main(signal) {
  const flags = readFlags();
  const lab = await startLab({ nodes: 2, pin: true, signal });
  try {
    await lab.paired({ signal });
    const samples = await measure(lab, flags, signal);
    if (flags.json) console.log(JSON.stringify(samples, null, 2));
    else print(flags, samples);
    return 0;
  } finally {
    await lab.stop();
  }
}

process.exitCode = await interruptibly(main).catch((error) => {
  console.error(`bench: ${error.message}`);
  return 1;
});
