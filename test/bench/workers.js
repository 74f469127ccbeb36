// One DPU that sums for 4 local ranks, unpinned: two workers against one, and ten times the bytes against one.
// Usage: node test/bench/workers.js [--link dma|tcp]
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { startLab } from "../../dist/cli/lab/lab.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { formatTable } from "../../dist/cli/table.js";
import { connect } from "../../dist/clients/typescript/index.js";
import { median } from "./median.js";

const MIB = 2 ** 20;
const RANKS = 4;
/** Even the smaller is beyond any cache. */
const SIZES = [32 * MIB, 320 * MIB];
const ROUNDS = 7;
const { link } = parseArgs({ options: { link: { type: "string", default: "dma" } } }).values;

/** Mapped segments count as RssShmem, which this leaves out. */
function residentBytes(pid) {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  const kibibytes = (field) => Number(new RegExp(`^${field}:\\s+(\\d+) kB`, "m").exec(status)[1]);
  return 1024 * (kibibytes("RssAnon") + kibibytes("RssFile"));
}

/** Returns a function that times one allreduce, and checks its result. */
async function start(workers, signal, endings) {
  const config = { tuning: { workers }, limits: { memory_bytes: RANKS * SIZES[1] + MIB } };
  const lab = await startLab({ nodes: 1, link, config, signal });
  endings.push(() => lab.stop());
  await lab.paired({ signal });
  const [{ host, dpu }] = lab.nodes;
  const join = async (_, rank) => {
    const client = await connect({ socket: host.socket });
    endings.push(() => client.close());
    const group = await client.joinGroup({ rank, size: RANKS, rendezvous: lab.rendezvous });
    return { group, array: await client.allocate(Float32Array, SIZES[1] / 4) };
  };
  const ranks = await Promise.all(Array.from({ length: RANKS }, join));
  return async (bytes) => {
    signal.throwIfAborted();
    const count = bytes / 4;
    const marks = Array.from({ length: 64 }, (_, index) => ((index + 1) * count) / 64 - 1);
    for (const { array } of ranks) for (const mark of marks) array[mark] = 1;
    let resident = 0;
    const weigh = () => (resident = Math.max(resident, residentBytes(dpu.pid)));
    const sampler = setInterval(weigh, 20);
    const began = performance.now();
    const calls = ranks.map(({ group, array }) => group.allreduce(array.subarray(0, count)));
    await Promise.all(calls).finally(() => clearInterval(sampler));
    const ms = performance.now() - began;
    if (ranks.some(({ array }) => marks.some((mark) => array[mark] !== RANKS))) throw new Error("a sum was wrong");
    return { ms, mebibytes: weigh() / MIB };
  };
}

process.exitCode = await interruptibly(async (signal) => {
  const endings = [];
  try {
    const cases = [];
    for (const workers of [1, 2]) {
      const time = await start(workers, signal, endings);
      for (let warmUp = 0; warmUp < 3; warmUp++) await time(SIZES[1]);
      cases.push(...SIZES.map((bytes) => ({ workers, bytes, time, samples: [] })));
    }
    // Interleaved, so that a slow spell of the machine falls on all alike.
    for (let round = 0; round < ROUNDS; round++) for (const it of cases) it.samples.push(await it.time(it.bytes));

    const rows = cases.map(({ workers, bytes, samples }) => {
      const [ms, mebibytes] = ["ms", "mebibytes"].map((figure) => median(samples.map((sample) => sample[figure])));
      return { workers, bytes, ms, mebibytes };
    });
    const cells = rows.map((row) => [row.workers, row.bytes / MIB, row.ms.toFixed(1), row.mebibytes.toFixed(1)]);
    console.log(`An f32 sum for ${RANKS} ranks on one DPU, over ${link}: medians of ${ROUNDS} calls\n`);
    console.log(formatTable([["workers", "MiB", "ms", "DPU agent, MiB"], ...cells.map((row) => row.map(String))]));
    const [oneSmall, oneLarge, small, large] = rows;
    const speedUps = [oneSmall.ms / small.ms, oneLarge.ms / large.ms].map((ratio) => `${ratio.toFixed(2)}x`);
    console.log(`\ntwo workers over one: ${speedUps.join(" and ")}`);
    const growth = `${(large.mebibytes - small.mebibytes).toFixed(1)} MiB more memory`;
    console.log(`ten times the bytes: ${(large.ms / small.ms).toFixed(1)}x the time, and ${growth}`);
    return 0;
  } finally {
    for (const end of endings.reverse()) await end();
  }
});
