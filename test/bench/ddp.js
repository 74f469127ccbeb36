// DDP and FSDP2 over Offramp and over Gloo, by turns in the same two processes: step time and host CPU.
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
import { formatBytes } from "../../dist/common/units.js";
import { packagePath } from "../../dist/common/versions.js";
import { median } from "./median.js";

const TIMEOUT_MS = 10 * 60_000;
const WAYS = {
  "ddp-offramp": "DDP on Offramp, dma (emulated)",
  "ddp-gloo": "DDP on Gloo, over TCP",
  "ddp-silent": "DDP with a hook that sends nothing",
  "fsdp-offramp": "FSDP2 on Offramp, dma (emulated)",
  "fsdp-gloo": "FSDP2 on Gloo, over TCP",
  alone: "Compute alone",
};

function count(text) {
  if (!/^[1-9]\d{0,3}$/.test(text)) throw new InvalidArgumentError("Give 1 to 9999.");
  return Number(text);
}

const { python, layers, width, batch, bucket, rounds, steps, hugePages } = program
  .name("node test/bench/ddp.js")
  .option("--python <path>", "a Python with PyTorch", packagePath(".tools/envs/pytorch/bin/python"))
  .option("--layers <n>", "of the perceptron", count, 8)
  .option("--width <n>", "of each layer", count, 1024)
  .option("--batch <n>", "samples per rank and step", count, 32)
  .option("--bucket <MiB>", "DDP's bucket_cap_mb", count, 4)
  .option("--rounds <n>", "to take medians of", count, 16)
  .option("--steps <n>", "per round", count, 4)
  .option("--huge-pages", "have PyTorch ask for transparent huge pages, for every way")
  .parse()
  .opts();

async function measure(signal) {
  const { path } = await buildLibrary();
  const threads = Math.max(1, splitCores().host.length >> 1);
  const sizes = [threads, layers, width, batch, bucket, rounds, steps];
  const lab = await startLab({ nodes: 2, pin: true, signal });
  const stopping = new AbortController();
  try {
    await lab.paired({ signal });
    const shared = { PYTHONPATH: packagePath("clients/python"), OFFRAMP_LIBRARY: path, GLOO_SOCKET_IFNAME: "lo" };
    if (hugePages) shared.THP_MEM_ALLOC_ENABLE = "1";
    const running = lab.nodes.map(async ({ host, dpu }, rank) => {
      const terms = [join(lab.folder, "store"), rank, host.pid, dpu.pid, ...sizes];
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
  /** The two ranks' mean, in milliseconds, for each round. */
  const series = (way, column) =>
    first.samples[way].map((row, at) => (1000 * (row[column] + second.samples[way][at][column])) / 2);
  /** Compares within each round, as the machine's speed drifts between them. */
  const paired = (way, other, column, combine) => {
    const others = series(other, column);
    return series(way, column).map((value, at) => combine(value, others[at]));
  };
  const rows = Object.entries(WAYS).map(([way, name]) => [
    name,
    ...[0, 1].map((column) => formatNumber(median(series(way, column)))),
    way === "alone" ? "" : formatNumber(median(paired(way, "alone", 1, (a, b) => a - b))),
    way.endsWith("offramp") ? formatNumber(median(series(way, 2))) : "",
  ]);
  const model = `${layers} layers of ${width}, ${formatBytes(first.bytes)} of f32 gradients in buckets of ${bucket} MiB`;
  console.log(`PyTorch ${first.torch} on 2 nodes: ${model}, batch ${batch}, ${hugePages ? "huge" : "ordinary"} pages`);
  console.log(
    `Both ranks and their host agents on ${splitCores().host.length} of ${cpus().length} cores of ${cpus()[0].model}`,
  );
  const reason = first.whyNotDirect ?? second.whyNotDirect;
  console.log(reason ? `Not direct: ${reason}` : "Both ranks are direct.");
  console.log(`Median of ${rounds} rounds of ${steps} steps. Both backends gave the same losses and weights.\n`);
  console.log(
    formatTable([["", "step ms", "host CPU ms per rank", "of it, beyond compute", "CPU ms per DPU"], ...rows]),
  );
  console.log("\nGloo over Offramp: median of the rounds (lowest to highest)");
  for (const [kind, name] of Object.entries({ ddp: "DDP", fsdp: "FSDP2" })) {
    const [time, cpu] = [0, 1].map((column) => {
      const ratios = paired(`${kind}-gloo`, `${kind}-offramp`, column, (a, b) => a / b);
      const [middle, lowest, highest] = [median(ratios), Math.min(...ratios), Math.max(...ratios)].map(formatNumber);
      return `${middle}x (${lowest} to ${highest})`;
    });
    console.log(`${name}: step time ${time}, host CPU ${cpu}`);
  }
  return 0;
}

process.exitCode = await interruptibly(compare).catch((error) => {
  console.error(`bench: ${error.message}`);
  return 1;
});
