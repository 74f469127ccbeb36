// One-sided writes and reads between two hosts, beside iperf3 with both its ends on the DPUs' cores.
// Usage: node test/bench/one-sided.js [--size 16M] [--rounds 3] [--link dma] [--json]
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { formatNumber } from "../../dist/cli/bench/format.js";
import { parseSizes } from "../../dist/cli/bench/sizes.js";
import { CLI } from "../../dist/cli/lab/agent.js";
import { onCores, splitCores } from "../../dist/cli/lab/cores.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { formatTable } from "../../dist/cli/table.js";
import { formatBytes } from "../../dist/common/units.js";
import { runIsolated } from "./isolated.js";
import { median } from "./median.js";

const SECONDS = 1;

// The server ends by itself, after one test or when no client comes.
const IPERF3 = `timeout 20 iperf3 --server --one-off --bind 127.0.0.1 >/dev/null &
  sleep 0.5; iperf3 --client 127.0.0.1 --time ${SECONDS} --json; status=$?; wait; exit $status`;

function readFlags() {
  const text = (value) => ({ type: "string", default: value });
  const options = { size: text("16M"), rounds: text("3"), link: text("dma"), json: { type: "boolean" } };
  const { values } = parseArgs({ options });
  const [bytes, ...others] = parseSizes(values.size);
  if (others.length > 0) throw new Error("--size takes one size");
  if (!/^[1-9]\d?$/.test(values.rounds)) throw new Error("--rounds takes a number from 1 to 99");
  return { bytes, rounds: Number(values.rounds), link: values.link, json: values.json };
}

async function measureIperf3(signal) {
  const report = JSON.parse(await runIsolated([...onCores(splitCores().dpu), "sh", "-c", IPERF3], { signal }));
  return report.end.sum_received.bits_per_second / 8;
}

async function measureOfframp(operation, { bytes, link }, signal) {
  const lab = [process.execPath, CLI, "lab", "--nodes", 2, "--pin", "--link", link];
  const bench = ["offramp", "bench", operation, "--sizes", bytes, "--seconds", SECONDS, "--warm-up", 8, "--json"];
  const report = JSON.parse(await runIsolated([...lab, "--", ...bench], { signal }));
  if (report.nodes !== 2 || report.executedOn !== "dpu" || report.link !== link) {
    throw new Error(`the lab did not run what was asked: ${JSON.stringify(report)}`);
  }
  return report.rows[0].algbwBytesPerSecond;
}

function print({ bytes, rounds, link, machine, contenders }) {
  const rate = (bytesPerSecond) => formatNumber(bytesPerSecond / 1e9);
  const rows = contenders.map(({ name, samples, ratio }, index) => [
    name,
    `${rate(median(samples))} (${rate(Math.min(...samples))}-${rate(Math.max(...samples))})`,
    index === 0 ? "" : `${formatNumber(ratio)}x`,
  ]);
  const over = `the ${link} link${link === "dma" ? " (emulated)" : ""}`;
  console.log(`${formatBytes(bytes)} between 2 hosts, over ${over}, on ${machine}`);
  console.log(`Median (min-max) of ${rounds} rounds of ${SECONDS} s\n`);
  console.log(formatTable([["", "GB/s", "over iperf3's"], ...rows]));
}

async function compare(signal) {
  const { json, ...flags } = readFlags();
  const contenders = [
    { name: "iperf3", measure: () => measureIperf3(signal) },
    { name: "offramp bench write", measure: () => measureOfframp("write", flags, signal) },
    { name: "offramp bench read", measure: () => measureOfframp("read", flags, signal) },
  ].map((contender) => ({ ...contender, samples: [] }));

  // Interleaved, so that a slow spell of the machine falls on all alike.
  for (let round = 1; round <= flags.rounds; round++) {
    console.error(`round ${round} of ${flags.rounds}`);
    for (const { measure, samples } of contenders) samples.push(await measure());
  }
  for (const contender of contenders) contender.ratio = median(contender.samples) / median(contenders[0].samples);
  const report = { ...flags, machine: `${cpus().length} cores of ${cpus()[0].model}`, contenders };
  if (json) console.log(JSON.stringify(report, null, 2));
  else print(report);
  return 0;
}

process.exitCode = await interruptibly(compare).catch((error) => {
  console.error(`bench: ${error.message}`);
  return 1;
});
