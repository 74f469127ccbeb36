// The Python client of docs/examples beside Open MPI: host CPU for an in-place f32 sum of a mapped segment.
// Usage: node test/bench/python-client.js [--size 64M] [--rounds 3] [--iterations 20]
import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { parseArgs, promisify } from "node:util";
import { formatNumber } from "../../dist/cli/bench/format.js";
import { parseSizes } from "../../dist/cli/bench/sizes.js";
import { splitCores } from "../../dist/cli/lab/cores.js";
import { startLab } from "../../dist/cli/lab/lab.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { formatTable } from "../../dist/cli/table.js";
import { formatBytes } from "../../dist/proto/units.js";
import { packagePath } from "../../dist/proto/versions.js";
import { launched } from "./compare/contenders.js";
import { median } from "./compare/samples.js";

const TARGET = 0.1;
const TIMEOUT_MS = 2 * 60_000;
const PROTOS = readdirSync(packagePath("proto/offramp/v1")).map((name) => packagePath("proto/offramp/v1", name));

const run = ([program, ...args], options) =>
  promisify(execFile)(program, args, { timeout: TIMEOUT_MS, killSignal: "SIGABRT", ...options });

function readFlags() {
  const text = (value) => ({ type: "string", default: value });
  const { values } = parseArgs({ options: { size: text("64M"), rounds: text("3"), iterations: text("20") } });
  const [bytes, ...others] = parseSizes(values.size);
  if (others.length > 0 || bytes % 4 !== 0) throw new Error("--size takes one size, a multiple of 4 bytes");
  for (const name of ["rounds", "iterations"]) {
    if (!/^[1-9]\d{0,3}$/.test(values[name])) throw new Error(`--${name} takes a number from 1 to 9999`);
  }
  return { bytes, rounds: Number(values.rounds), iterations: Number(values.iterations) };
}

async function measurePython({ bytes, iterations, signal }) {
  const lab = await startLab({ nodes: 2, pin: true, signal });
  try {
    await lab.paired({ signal });
    await run(["protoc", "-I", packagePath("proto"), `--python_out=${lab.folder}`, ...PROTOS], { signal });
    const python = { PYTHONPATH: [lab.folder, packagePath("docs/examples")].join(delimiter) };
    const running = lab.nodes.map(async ({ host }, rank) => {
      const program = ["/usr/bin/python3", "-B", packagePath("test/bench/python_rank.py"), rank, bytes, iterations];
      const env = { ...lab.env, ...python, OFFRAMP_SOCKET: host.socket };
      return JSON.parse((await run([...host.enter, ...program].map(String), { env, signal })).stdout);
    });
    const ranks = await Promise.all(running);
    const slowest = (figure) => Math.max(...ranks.map((rank) => rank[figure]));
    return {
      pureSeconds: slowest("seconds"),
      hostCpuSecondsPerGiB: (ranks[0].cpuSeconds + ranks[1].cpuSeconds) / 2 / (bytes / 2 ** 30),
      writeRate: bytes / slowest("writeSeconds"),
      readRate: bytes / slowest("readSeconds"),
    };
  } finally {
    await lab.stop();
  }
}

/** MPI is credited with the better of its two calls. */
async function measureMpi({ bytes, folder, signal }) {
  const trial = { operation: "allreduce", sizes: [bytes], nodes: 2, seconds: 1, network: "lo", folder, signal };
  const [row] = await launched("open-mpi", trial, splitCores().dpu);
  const pureSeconds = Math.min(row.pureSeconds, row.blockingSeconds);
  return { pureSeconds, hostCpuSecondsPerGiB: row.hostCpuSecondsPerCall / (bytes / 2 ** 30) };
}

async function compare(signal) {
  const { bytes, rounds, iterations } = readFlags();
  const [ours, theirs] = [[], []];
  const folder = mkdtempSync(join(tmpdir(), "offramp-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  for (let round = 1; round <= rounds; round++) {
    console.error(`round ${round} of ${rounds}`);
    ours.push(await measurePython({ bytes, iterations, signal }));
    theirs.push(await measureMpi({ bytes, folder, signal }));
  }
  const cpu = (samples) => median(samples, "hostCpuSecondsPerGiB");
  const row = (name, samples) => [name, ...[1000 * median(samples, "pureSeconds"), cpu(samples)].map(formatNumber)];
  const rate = (figure) => `${formatNumber(median(ours, figure) / 1e6)} MB/s`;
  const ratio = cpu(ours) / cpu(theirs);
  const rows = [row("Python, mapped, dma (emulated)", ours), row("Open MPI, on the DPUs' cores", theirs)];
  console.log(
    `In-place f32 sum of ${formatBytes(bytes)} between 2 nodes, on ${cpus().length} cores of ${cpus()[0].model}`,
  );
  console.log(`Median of ${rounds} rounds of ${iterations} calls\n`);
  console.log(formatTable([["", "ms", "host CPU s/GiB"], ...rows]));
  console.log(
    `\nHost CPU over MPI's: ${formatNumber(ratio)}x, at most ${TARGET}x: ${ratio <= TARGET ? "met" : "MISSED"}`,
  );
  console.log(`Streaming, per rank, with both at once: Write ${rate("writeRate")}, Read ${rate("readRate")}`);
  return 0;
}

process.exitCode = await interruptibly(compare).catch((error) => {
  console.error(`bench: ${error.message}`);
  return 1;
});
