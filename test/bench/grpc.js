// Host CPU for an f32 sum over gRPC, from Python, in each way: beside Open MPI, and beside the agents of another checkout.
// Usage: node test/bench/grpc.js [--size 16M] [--rounds 5] [--iterations 40] [--ways LIST] [--baseline BUILT_CHECKOUT]
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { formatNumber } from "../../dist/cli/bench/format.js";
import { parseSizes } from "../../dist/cli/bench/sizes.js";
import { splitCores } from "../../dist/cli/lab/cores.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { formatTable } from "../../dist/cli/table.js";
import { formatBytes } from "../../dist/common/units.js";
import { packagePath } from "../../dist/common/versions.js";
import { launched } from "./compare/contenders.js";
import { countIn, namesIn, text } from "./flags.js";
import { formatRatio, ratioOfTotals, sum } from "./ratio.js";

const WAYS = ["session_streamed", "call_stream", "session_mapped", "call_mapped"];
const [BASELINE, MPI] = ["session_streamed, baseline", "Open MPI"];
const TIMEOUT_MS = 20 * 60_000;

function readFlags() {
  const options = { size: text("16M"), rounds: text("5"), iterations: text("40"), ways: text(WAYS.join()) };
  const { values } = parseArgs({ options: { ...options, baseline: { type: "string" } } });
  const [bytes, ...others] = parseSizes(values.size);
  if (others.length > 0 || bytes % 4 !== 0) throw new Error("--size takes one size, a multiple of 4 bytes");
  const counts = { rounds: countIn(values, "rounds", 2), iterations: countIn(values, "iterations") };
  return { bytes, ...counts, ways: namesIn(values, "ways", WAYS), baseline: values.baseline };
}

/** Two ranks in a lab of that checkout's agents. They stay up, so that every way is measured warm. */
async function startRanks(checkout, { bytes, iterations, folder, signal }) {
  const { startLab } = await import(resolve(checkout, "dist/cli/lab/lab.js"));
  const lab = await startLab({ nodes: 2, pin: true, signal });
  await lab.paired({ signal });
  const ranks = lab.nodes.map(({ host }, rank) => {
    const python = ["/usr/bin/python3", "-B", packagePath("test/bench/grpc_rank.py"), rank, bytes, iterations];
    const [program, ...args] = [...host.enter, ...python].map(String);
    const PYTHONPATH = [folder, packagePath("docs/examples")].join(delimiter);
    const env = { ...lab.env, PYTHONPATH, OFFRAMP_SOCKET: host.socket };
    const child = spawn(program, args, { env, stdio: ["pipe", "pipe", "inherit"], timeout: TIMEOUT_MS });
    return { child, exited: once(child, "exit"), lines: createInterface(child.stdout)[Symbol.asyncIterator]() };
  });
  return {
    async measure(way) {
      for (const { child } of ranks) child.stdin.write(`${way}\n`);
      const figures = await Promise.all(ranks.map(async ({ lines }) => JSON.parse((await lines.next()).value)));
      const mean = (name) => sum(figures.map((each) => each[name])) / figures.length;
      return { seconds: mean("seconds"), agent: mean("agent"), both: mean("agent") + mean("client") };
    },
    async stop() {
      for (const { child } of ranks) child.stdin.end();
      await lab.stop();
      await Promise.all(ranks.map(({ exited }) => exited));
    },
  };
}

/** MPI is credited with the better of its two calls. */
async function measureMpi({ bytes, folder, signal }) {
  const trial = { operation: "allreduce", sizes: [bytes], nodes: 2, seconds: 1, network: "lo", folder, signal };
  const [row] = await launched("open-mpi", trial, splitCores().dpu);
  return { seconds: Math.min(row.pureSeconds, row.blockingSeconds), both: row.hostCpuSecondsPerCall };
}

function report(samples, { bytes, rounds, iterations }) {
  const column = (name, figure) => samples[name]?.map((sample) => sample[figure]);
  const ms = (name, figure) =>
    column(name, figure)[0] ? formatNumber((1000 * sum(column(name, figure))) / rounds) : "";
  const over = (name, other, figure) =>
    name !== other && column(name, figure)[0] && samples[other]
      ? formatRatio(ratioOfTotals(column(name, figure), column(other, figure)))
      : "";
  const rows = Object.keys(samples).map((name) => [
    name,
    ...["seconds", "agent", "both"].map((figure) => ms(name, figure)),
    over(name, BASELINE, "agent"),
    over(name, MPI, "both"),
  ]);
  console.log(`f32 sum of ${formatBytes(bytes)} between 2 nodes, on ${cpus().length} cores of ${cpus()[0].model}`);
  console.log(`Milliseconds per call and rank, over ${rounds} rounds of ${iterations} calls; dma link (emulated)\n`);
  console.log(
    formatTable([["", "time", "agent's CPU", "with client's", "agent / baseline's", "both / MPI's"], ...rows]),
  );
}

async function compare(signal) {
  const flags = readFlags();
  const folder = mkdtempSync(join(tmpdir(), "offramp-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  const protos = readdirSync(packagePath("proto/offramp/v1")).map((name) => packagePath("proto/offramp/v1", name));
  execFileSync("protoc", ["-I", packagePath("proto"), `--python_out=${folder}`, ...protos]);
  const trial = { ...flags, folder, signal };
  const [started, samples] = [[], {}];
  try {
    for (const checkout of [packagePath(), flags.baseline])
      if (checkout) started.push(await startRanks(checkout, trial));
    const [ours, theirs] = started;
    const contenders = [
      ...(theirs ? [[BASELINE, () => theirs.measure("session_streamed")]] : []),
      ...flags.ways.map((way) => [way, () => ours.measure(way)]),
      [MPI, () => measureMpi(trial)],
    ];
    for (let round = 1; round <= flags.rounds; round++) {
      console.error(`round ${round} of ${flags.rounds}`);
      for (const [name, measure] of contenders) (samples[name] ??= []).push(await measure());
    }
  } finally {
    await Promise.all(started.map((ranks) => ranks.stop()));
  }
  report(samples, flags);
  return 0;
}

process.exitCode = await interruptibly(compare).catch((error) => {
  console.error(`bench: ${error.message}`);
  return 1;
});
