// DistributedDataParallel over Offramp and over Gloo, by turns in the same two processes: step time and host CPU.
import { execFile } from "node:child_process";
import { cpus } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { InvalidArgumentError, program } from "commander";
import { formatNumber } from "../../dist/cli/bench/format.js";
import { splitCores } from "../../dist/cli/lab/cores.js";
import { startLab } from "../../dist/cli/lab/lab.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { formatTable } from "../../dist/cli/table.js";
import { buildLibrary } from "../../dist/clients/c/library.js";
import { formatBytes } from "../../dist/proto/units.js";
import { packagePath } from "../../dist/proto/versions.js";

const TIMEOUT_MS = 10 * 60_000;
const WAYS = { offramp: "Offramp, dma (emulated)", gloo: "Gloo, over TCP", alone: "No DDP: compute alone" };

function count(text) {
  if (!/^[1-9]\d{0,3}$/.test(text)) throw new InvalidArgumentError("Give 1 to 9999.");
  return Number(text);
}

const { python, layers, width, batch, bucket, rounds, steps } = program
  .name("node test/bench/ddp.js")
  .option("--python <path>", "a Python with PyTorch", packagePath(".tools/envs/pytorch/bin/python"))
  .option("--layers <n>", "of the perceptron", count, 8)
  .option("--width <n>", "of each layer", count, 1024)
  .option("--batch <n>", "samples per rank and step", count, 32)
  .option("--bucket <MiB>", "DDP's bucket_cap_mb", count, 4)
  .option("--rounds <n>", "to take medians of", count, 3)
  .option("--steps <n>", "per round", count, 10)
  .parse()
  .opts();

async function measure(signal) {
  const { path } = await buildLibrary();
  const threads = Math.max(1, splitCores().host.length >> 1);
  const lab = await startLab({ nodes: 2, pin: true, signal });
  const stopping = new AbortController();
  try {
    await lab.paired({ signal });
    const shared = { PYTHONPATH: packagePath("clients/python"), OFFRAMP_LIBRARY: path, GLOO_SOCKET_IFNAME: "lo" };
    const running = lab.nodes.map(async ({ host }, rank) => {
      const terms = [join(lab.folder, "store"), rank, host.pid, threads, layers, width, batch, bucket, rounds, steps];
      const [command, ...args] = [...host.enter, python, "-B", packagePath("test/bench/ddp_rank.py"), ...terms];
      const env = { ...lab.env, ...shared, OFFRAMP_SOCKET: host.socket };
      const options = { env, timeout: TIMEOUT_MS, signal: AbortSignal.any([signal, stopping.signal]) };
      const { stdout } = await promisify(execFile)(command, args.map(String), options);
      return JSON.parse(stdout.trim().split("\n").at(-1));
    });
    return await Promise.all(running);
  } finally {
    stopping.abort();
    await lab.stop();
  }
}

async function compare(signal) {
  const [first, second] = await measure(signal);
  /** The median over rounds of the two ranks' mean. */
  const figure = (way, column) => {
    const means = first.samples[way].map((row, at) => (row[column] + second.samples[way][at][column]) / 2);
    means.sort((a, b) => a - b);
    return (1000 * (means[(rounds - 1) >> 1] + means[rounds >> 1])) / 2;
  };
  const beyond = (way) => figure(way, 1) - figure("alone", 1);
  const rows = Object.entries(WAYS).map(([way, name]) => [
    name,
    ...[figure(way, 0), figure(way, 1)].map(formatNumber),
    way === "alone" ? "" : formatNumber(beyond(way)),
  ]);
  const model = `${layers} layers of ${width}, ${formatBytes(first.bytes)} of f32 gradients in buckets of ${bucket} MiB`;
  console.log(`PyTorch ${first.torch} on 2 nodes: ${model}, batch ${batch}`);
  console.log(
    `Both ranks and their host agents on ${splitCores().host.length} of ${cpus().length} cores of ${cpus()[0].model}`,
  );
  console.log(`Median of ${rounds} rounds of ${steps} steps. Both backends ended with the same weights.\n`);
  console.log(formatTable([["", "step ms", "host CPU ms per rank", "of it, beyond compute"], ...rows]));
  const ratio = (column) => formatNumber(figure("offramp", column) / figure("gloo", column));
  console.log(`\nOfframp over Gloo: step time ${ratio(0)}x, host CPU ${ratio(1)}x`);
  return 0;
}

process.exitCode = await interruptibly(compare).catch((error) => {
  console.error(`bench: ${error.message}`);
  return 1;
});
