// What a large group costs the agents of a new lab at each step of its life, and how long another group's calls wait.
// Usage: node test/bench/large-groups.js [--ranks 408,4096] [--nodes 8] [--layout block|cyclic] [--rounds 3] [--indirect] [--warm]
// With --warm the agents have served one such job before, so that their code has been compiled.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { startLab } from "../../dist/cli/lab/lab.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { formatTable } from "../../dist/cli/table.js";
import { connect } from "../../dist/clients/typescript/index.js";
import { STEPS, startJob } from "../support/large-job/job.js";
import { median } from "./median.js";

const PAUSE_MS = 20;
const text = (value) => ({ type: "string", default: value });
const options = { ranks: text("408,4096"), nodes: text("8"), layout: text("block"), rounds: text("3") };
const { values } = parseArgs({ options: { ...options, indirect: { type: "boolean" }, warm: { type: "boolean" } } });

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const read = (path) => readFileSync(`/proc/${path}`, "utf8");
/** Of all threads, the compiler's and the collector's too, in ticks of 10 ms. */
const cpuMs = ({ pid }) => 10 * sum(read(`${pid}/stat`).split(") ")[1].split(" ").slice(11, 13).map(Number));
const privateMiB = ({ pid }) => /^RssAnon:\s+(\d+)/m.exec(read(`${pid}/status`))[1] / 1024;

/** A rank on each node that keeps calling: direct, or else through its host's agent. Returns what stops it. */
async function bystander(lab, direct, waited) {
  process.env.OFFRAMP_DIRECT = direct ? "1" : "0";
  const clients = await Promise.all(lab.nodes.map(({ host }) => connect({ socket: host.socket })));
  const terms = { name: `direct ${direct}`, size: clients.length, rendezvous: lab.rendezvous };
  const groups = await Promise.all(clients.map((client, rank) => client.joinGroup({ ...terms, rank })));
  delete process.env.OFFRAMP_DIRECT;
  const call = () => Promise.all(groups.map((group) => group.allreduce(Int32Array.of(1))));
  await call();
  let stopped = false;
  const calling = (async () => {
    for (; !stopped; await sleep(PAUSE_MS)) {
      const began = performance.now();
      await call();
      waited(performance.now() - began);
    }
    await Promise.all(clients.map((client) => client.close()));
  })();
  return () => ((stopped = true), calling);
}

/** Bystanders cost CPU, so a run has either them or true figures of that. */
async function run(size, withBystanders, signal) {
  const lab = await startLab({ nodes: Number(values.nodes), signal });
  const stops = [];
  try {
    await lab.paired({ signal });
    const [hosts, dpus] = [lab.nodes.map(({ host }) => host), lab.nodes.map(({ dpu }) => dpu)];
    const start = () => startJob(lab, size, values.layout, !values.indirect);
    if (values.warm) {
      const earlier = await start();
      for (const step of STEPS)
        await earlier.step(step).catch((error) => earlier.stop().then(() => Promise.reject(error)));
      await earlier.stop();
    }
    const job = await start();
    stops.push(job.stop);
    let waitedMs = 0;
    for (const direct of withBystanders ? [true, false] : []) {
      stops.push(await bystander(lab, direct, (ms) => (waitedMs = Math.max(waitedMs, ms))));
    }
    const sample = () => ({ ms: performance.now(), host: sum(hosts.map(cpuMs)), dpu: sum(dpus.map(cpuMs)) });
    const memory = () => sum([...hosts, ...dpus].map(privateMiB));
    const [rows, idle] = [[], memory()];
    for (const step of STEPS) {
      signal.throwIfAborted();
      const before = sample();
      await job.step(step);
      const { ms } = sample();
      // Some steps wait for no answer.
      await sleep(200);
      const { host, dpu } = sample();
      rows.push({
        ms: ms - before.ms,
        host: host - before.host,
        dpu: dpu - before.dpu,
        grown: memory() - idle,
        waitedMs,
      });
      waitedMs = 0;
    }
    return rows;
  } finally {
    await Promise.all(stops.map((stop) => stop()));
    await lab.stop();
  }
}

process.exitCode = await interruptibly(async (signal) => {
  for (const size of values.ranks.split(",").map(Number)) {
    const [alone, beside] = [[], []];
    while (alone.length < Number(values.rounds)) {
      alone.push(await run(size, false, signal));
      beside.push(await run(size, true, signal));
    }
    const rows = STEPS.map((step, at) => {
      const figure = (name) => median(alone.map((rows) => rows[at][name]));
      const waited = Math.max(...beside.map((rows) => rows[at].waitedMs));
      const perRank = (name) => (figure(name) / size).toFixed(3);
      return [
        step,
        figure("ms").toFixed(0),
        perRank("host"),
        perRank("dpu"),
        figure("grown").toFixed(0),
        waited.toFixed(0),
      ];
    });
    const heads = ["Step", "ms", "Hosts' CPU a rank, ms", "DPUs'", "Agents grew, MiB", "Longest other call, ms"];
    console.log(`${size} ranks on ${values.nodes} nodes\n${formatTable([heads, ...rows])}\n`);
  }
  return 0;
});
