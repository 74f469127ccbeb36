// What a communicator costs under the shim, on two nodes of a --netns lab: to make, and at its first offloaded call.
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { formatNumber } from "../../dist/cli/bench/format.js";
import { startLab } from "../../dist/cli/lab/lab.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { formatTable } from "../../dist/cli/table.js";
import { buildShim } from "../../dist/clients/mpi/shim.js";
import { CONDA_MPICH, MPICH, OPEN_MPI, OPEN_MPI_5, launch } from "../system/clients/mpi/launch.js";
import { run } from "./isolated.js";

const MPIS = { openmpi: OPEN_MPI, openmpi5: OPEN_MPI_5, mpich: MPICH, mpich5: CONDA_MPICH };
const USAGE = `Usage, as root: node test/bench/mpi-communicators.js [flags]
  --mpis LIST   of ${Object.keys(MPIS).join(", ")} (openmpi,mpich)
  --ranks N     (4. MPICH's spin without yielding, so it gets 2 on a machine with fewer than 4 cores)
  --count N     communicators from each constructor, up to 2000 (1000)
  --json        print the figures as they were measured`;
const SOURCE = fileURLToPath(new URL("mpi-communicators.c", import.meta.url));
const TIMEOUT_MS = 9 * 60_000;

function readFlags() {
  const text = (value) => ({ type: "string", default: value });
  const switches = { json: { type: "boolean" }, help: { type: "boolean" } };
  const options = { mpis: text("openmpi,mpich"), ranks: { type: "string" }, count: text("1000"), ...switches };
  const { values } = parseArgs({ options });
  const mpis = values.mpis.split(",");
  const isWithin = (text, least, most) => /^\d+$/.test(text) && text >= least && text <= most;
  if (!mpis.every((name) => Object.hasOwn(MPIS, name))) throw new Error(`--mpis takes ${Object.keys(MPIS).join(", ")}`);
  if (!isWithin(values.ranks ?? 4, 2, 64)) throw new Error("--ranks takes a number from 2 to 64");
  if (!isWithin(values.count, 1, 2000)) throw new Error("--count takes a number from 1 to 2000");
  return { ...values, mpis };
}

async function measure(lab, name, flags, signal) {
  const mpi = MPIS[name];
  const ranks = Number(flags.ranks ?? (name.startsWith("mpich") && availableParallelism() < 4 ? 2 : 4));
  const program = join(lab.folder, name);
  await run([...mpi.mpicc.split(" "), "-O2", SOURCE, "-ldl", "-o", program]);
  const env = { LD_PRELOAD: await buildShim(mpi.mpicc), OFFRAMP_MPI_REPORT: 1, OFFRAMP_MPI_MIN_BYTES: "256K" };
  const options = { env, signal, timeout: TIMEOUT_MS };
  const { status, stdout, stderr } = await launch(lab, mpi, ["-n", ranks, program, flags.count], options);
  if (status !== 0 || !stderr.includes("offloaded 202,"))
    throw new Error(`${mpi.name} ended with ${status}:\n${stderr}`);
  return { mpi: mpi.name, ranks, rows: stdout.match(/^{.*/gm).map((line) => JSON.parse(line)) };
}

function print({ mpi, ranks, rows }, count) {
  const ms = (seconds) => formatNumber(1000 * seconds);
  const constructors = rows
    .filter((row) => row.plainSeconds)
    .map(({ constructor, plainSeconds: plain, shimSeconds: shim }) => [
      constructor,
      ms(plain),
      ms(shim),
      (shim / plain).toFixed(2),
    ]);
  const calls = rows
    .filter((row) => row.call)
    .map(({ call, firstSeconds: first, secondSeconds: second }) => [
      call,
      ms(first),
      ms(second),
      (1000 * (first - second)).toFixed(2),
    ]);
  console.log(`\n${mpi}, ${ranks} ranks\n`);
  console.log(formatTable([[`${count} made and freed`, "MPI ms", "shim ms", "shim/MPI"], ...constructors]));
  console.log(
    `\n${formatTable([["256 KiB MPI_Iallreduce on a new communicator", "first ms", "second ms", "extra ms"], ...calls])}`,
  );
}

async function main(signal) {
  const flags = readFlags();
  if (flags.help) return (console.log(USAGE), 0);
  const results = [];
  for (const name of flags.mpis) {
    // Each has its own, so that the job's first call meets agents that are new too.
    const lab = await startLab({ nodes: 2, netns: true, signal });
    try {
      await lab.paired({ signal });
      results.push(await measure(lab, name, flags, signal));
    } finally {
      await lab.stop();
    }
  }
  if (flags.json) return (console.log(JSON.stringify(results, null, 2)), 0);
  console.log(`Two nodes with the emulated dma link, on ${cpus()[0].model}`);
  for (const result of results) print(result, flags.count);
  return 0;
}

process.exitCode = await interruptibly(main).catch((error) => {
  console.error(`bench: ${error.message}`);
  return 1;
});
