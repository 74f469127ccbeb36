// What one group's calls cost another's, and what a new agent's first calls cost, in a pinned lab.
// Usage: node test/bench/groups.js [--nodes 2] [--groups 300]
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { splitCores } from "../../dist/cli/lab/cores.js";
import { startLab } from "../../dist/cli/lab/lab.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { connect } from "../../dist/clients/typescript/index.js";
import { median } from "./median.js";

const MIB = 2 ** 20;
const LARGE = 16 * MIB;
const FIRST_CALLS = 10;
const SECONDS = 5;
const text = (value) => ({ type: "string", default: value });
const { values } = parseArgs({ options: { nodes: text("2"), groups: text("300") } });
const [nodes, groups] = [Number(values.nodes), Number(values.groups)];

/** Mapped segments count as RssShmem, which this leaves out. */
const privateBytes = ({ pid }) => 1024 * /^RssAnon:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1];

/** `work` is given the lab, and what makes a group. That returns what times one allreduce, and checks its result. */
async function inLab(signal, work) {
  const lab = await startLab({ nodes, pin: true, signal });
  const clients = [];
  try {
    await lab.paired({ signal });
    let count = 0;
    const form = async (bytes, own = false) => {
      if (own || clients.length === 0)
        clients.unshift(...(await Promise.all(lab.nodes.map(({ host }) => connect({ socket: host.socket })))));
      const terms = { name: `bench-${count++}`, size: nodes, rendezvous: lab.rendezvous };
      const join = async (client, rank) => ({
        group: await client.joinGroup({ ...terms, rank }),
        array: (await client.allocate(Float32Array, bytes / 4)).fill(0),
      });
      const ranks = await Promise.all(clients.slice(0, nodes).map(join));
      return async () => {
        signal.throwIfAborted();
        for (const { array } of ranks) array[array.length - 1] = 1;
        const began = performance.now();
        await Promise.all(ranks.map(({ group, array }) => group.allreduce(array)));
        if (ranks.some(({ array }) => array.at(-1) !== nodes)) throw new Error("a sum was wrong");
        return performance.now() - began;
      };
    };
    return await work(form, lab);
  } finally {
    await Promise.all(clients.map((client) => client.close()));
    await lab.stop();
  }
}

/** Returns the time of each call. */
async function repeat(call, { calls = Infinity, seconds = Infinity }) {
  const times = [];
  for (const end = performance.now() + 1000 * seconds; times.length < calls && performance.now() < end;) {
    times.push(await call());
  }
  return times;
}

const mean = (times) => times.reduce((sum, time) => sum + time) / times.length;

async function freshAndWarm(form) {
  const call = await form(LARGE);
  const fresh = await repeat(call, { calls: FIRST_CALLS });
  await repeat(call, { seconds: 2 });
  // A warm agent's first calls of a shape cost more too, until its plan is known all along the way.
  const newGroup = await repeat(await form(LARGE), { calls: FIRST_CALLS });
  const steady = mean(await repeat(call, { calls: 4 * FIRST_CALLS }));
  return { first: fresh[0] / steady, fresh: mean(fresh) / steady, both: mean(fresh) / mean(newGroup) };
}

async function smallBesideLarge(form) {
  const [large, small] = [await form(4 * LARGE), await form(8, true)];
  await repeat(small, { seconds: 1 });
  const [times] = await Promise.all([small, large].map((call) => repeat(call, { seconds: SECONDS })));
  const ms = (share) => times.sort((a, b) => a - b)[Math.floor(share * times.length)].toFixed(2);
  console.log(`8 bytes beside another group's 64 MiB: median ${ms(0.5)} ms, 99th percentile ${ms(0.99)} ms`);
}

async function manyGroups(form, lab) {
  const { dpu } = lab.nodes[0];
  const calls = [];
  while (calls.length < groups) calls.push(await form(4 * MIB));
  const before = privateBytes(dpu);
  let peak = before;
  const sampler = setInterval(() => (peak = Math.max(peak, privateBytes(dpu))), 50);
  const running = Promise.all(calls.map((call) => repeat(call, { seconds: 2 * SECONDS })));
  const counts = (await running.finally(() => clearInterval(sampler))).map(({ length }) => length);
  const each = `each made ${Math.min(...counts)} to ${Math.max(...counts)} calls`;
  console.log(
    `${groups} groups with 4 MiB each: ${each}; a DPU agent grew by ${Math.round((peak - before) / MIB)} MiB`,
  );
}

process.exitCode = await interruptibly(async (signal) => {
  // The lab splits the cores that this process may use, so the ranks move to the hosts' only once it has started.
  const { host, dpu } = splitCores();
  const pin = (cores) => execFileSync("taskset", ["--all-tasks", "-pc", cores.join(), `${process.pid}`]);
  const run = (work) => inLab(signal, (...given) => (pin(host), work(...given))).finally(() => pin([...host, ...dpu]));

  const rounds = [];
  while (rounds.length < 5) rounds.push(await run(freshAndWarm));
  const ratio = (figure) => `${median(rounds.map((round) => round[figure])).toFixed(2)}x`;
  console.log(`A new agent's calls of 16 MiB on ${nodes} nodes:`);
  console.log(
    `  over a warm agent's later calls: the first ${ratio("first")}, the first ${FIRST_CALLS} ${ratio("fresh")}`,
  );
  console.log(`  over a warm agent's first ${FIRST_CALLS} in a new group: ${ratio("both")}`);
  await run(smallBesideLarge);
  await run(manyGroups);
  return 0;
});
