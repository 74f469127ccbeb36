// Two nodes of real agents on Soft-RoCE, and a rank on each host. The steps build on one another.
import assert from "node:assert/strict";
import { appendFileSync, copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getStatus } from "../../../dist/cli/agent-status.js";
import { startLab } from "../../../dist/cli/lab/lab.js";
import { formatAgents } from "../../../dist/cli/status/agents.js";
import { connect } from "../../../dist/clients/typescript/index.js";
import { MiB, eventually, objectsOf, range, run, withMemlock } from "./support.js";

const ADDRESSES = { host0: "10.9.0.1", dpu0: "10.9.0.2", host1: "10.9.0.3", dpu1: "10.9.0.4" };
const PORT = 10000;
const PATIENCE_MS = 240_000;

let lab, hosts, dpus, clients;
let groups = 0;

/** Node 0 leaves the choice to `auto`, and node 1 demands RDMA. */
function config(name) {
  const [ip, link] = [ADDRESSES[name], name.endsWith("0") ? "auto" : "rdma"];
  return {
    network: { listen: ip, fabric: ip, port: PORT, data_port: PORT + 1, link },
    pairing: { host: `${ADDRESSES[name.replace("dpu", "host")]}:${PORT}`, data: ip, link },
  };
}

function join() {
  const terms = { name: `group${groups++}`, size: 2, rendezvous: `${ADDRESSES.host0}:${PORT}` };
  const patience = { timeoutMs: PATIENCE_MS, callTimeoutMs: PATIENCE_MS };
  return Promise.all(
    clients.map(async (client, rank) => ({
      rank,
      client,
      group: await client.joinGroup({ ...terms, ...patience, rank }),
    })),
  );
}

async function numbered({ client, rank }, length) {
  const array = await client.allocate(Int32Array, length);
  for (let at = 0; at < length; at++) array[at] = at + 7 * rank;
  return array;
}

const assertEach = (array, expected) => assert.equal(array.findIndex((value, at) => value !== expected(at)), -1);
const sumAt = (at) => 2 * at + 7;

async function allreduce(member, length) {
  const array = await numbered(member, length);
  assert.equal((await member.group.allreduce(array, { op: "sum" })).executedOn, "dpu");
  assertEach(array, sumAt);
  await member.client.free(array);
}

const pairingOf = async ({ socket }) => (await getStatus(socket)).pairings[0];

export async function start() {
  process.env.TMPDIR = "/guest";
  lab = await startLab({ config, report: console.error });
  await lab.paired({ timeoutMs: PATIENCE_MS });
  [hosts, dpus] = [lab.nodes.map(({ host }) => host), lab.nodes.map(({ dpu }) => dpu)];
  for (const agent of [...hosts, ...dpus]) {
    const { link, whyNotRdma } = await pairingOf(agent);
    assert.deepEqual({ link, whyNotRdma }, { link: "rdma", whyNotRdma: "" });
  }
  clients = await Promise.all(hosts.map(({ socket }) => connect({ socket })));
}

const bytesOverTcp = () =>
  run("ss", "--tcp", "--info", "--numeric")
    .match(/(?<=bytes_received:)\d+/g)
    .reduce((sum, bytes) => sum + Number(bytes), 0);

export async function collectives() {
  const members = await join();
  const before = bytesOverTcp();
  const length = 150_002;
  const half = length / 2;
  const play = async (member) => {
    const { client, group, rank } = member;
    for (const count of [2, MiB / 2 + 3]) await allreduce(member, count);
    const [array, into] = [await numbered(member, length), await client.allocate(Int32Array, length)];
    await group.alltoall(array, { into });
    assertEach(into, (at) => (at % half) + rank * half + (at < half ? 0 : 7));
    await group.allgather(array.subarray(1, half + 1), { into });
    assertEach(into, (at) => (at % half) + 1 + (at < half ? 0 : 7));
    await group.broadcast(array, { root: 1 });
    assertEach(array, (at) => at + 7);
    for (const each of [array, into]) await client.free(each);
  };
  await Promise.all(members.map(play));
  assert.ok(bytesOverTcp() - before < MiB / 4, "payloads went over TCP");
  for (const { socket } of dpus)
    assert.deepEqual((await getStatus(socket)).agent.load.fabric, [{ link: "rdma", count: 1, whyNotRdma: "" }]);
  // The keys have died with their segments.
  for (const { pid } of hosts) assert.deepEqual(objectsOf(pid, "mr"), []);
}

/** One segment is in a host's memory, and the other in a DPU's. */
export async function oneSided() {
  const members = await join();
  const length = 100_000;
  const play = async (member) => {
    const { client, group, rank } = member;
    const segment = await group.createSegment(0, { bytes: 4 * length + 8, side: rank === 0 ? "host" : "dpu" });
    const [array, back] = [await numbered(member, length), await client.allocate(Int32Array, length)];
    const there = { rank: 1 - rank, segment: 0, offset: 8 };
    const queue = group.queue();
    queue.write(array, there, { notify: { id: 5 } });
    assert.equal(await segment.waitSome(), 5);
    await segment.get(back, 8);
    assertEach(back, (at) => at + 7 * (1 - rank));
    await queue.wait();
    await group.barrier();
    queue.read(back.subarray(1), there);
    await queue.wait();
    assertEach(back.subarray(1), (at) => at + 7 * rank);
    const word = { rank: 0, segment: 0 };
    await group.fetchAdd(word, 10 + rank);
    await group.barrier();
    assert.equal(await group.fetchAdd(word, 0), 21n);
    if (rank === 0) await group.passiveSend(array.subarray(3, 5003), { to: 1 });
    else {
      assert.deepEqual(await group.passiveReceive(back), { from: 0, bytes: 20_000 });
      assertEach(back.subarray(0, 5000), (at) => at + 3);
    }
    await group.barrier();
    await segment.delete();
    for (const each of [array, back]) await client.free(each);
  };
  await Promise.all(members.map(play));
  for (const { pid } of hosts) await eventually(() => assert.deepEqual(objectsOf(pid, "mr"), []));
}

/** Rank 0 calls first, so that its DPU has the call, but can touch no byte until rank 1 has called too. */
export async function stoppedHost() {
  const members = await join();
  const length = 50_000;
  const arrays = await Promise.all(members.map((member) => numbered(member, length)));
  const first = members[0].group.allreduce(arrays[0], { op: "sum" });
  await eventually(() => assert.equal(objectsOf(hosts[0].pid, "mr").length, 1));
  await getStatus(hosts[0].socket);
  process.kill(hosts[0].pid, "SIGSTOP");
  try {
    await eventually(() => assert.match(readFileSync(`/proc/${hosts[0].pid}/status`, "utf8"), /State:\s+T/));
    assertEach(arrays[0], (at) => at);
    await members[1].group.allreduce(arrays[1], { op: "sum" });
    for (const array of arrays) await eventually(() => assertEach(array, sumAt));
  } finally {
    process.kill(hosts[0].pid, "SIGCONT");
  }
  await first;
}

export async function lowMemlock() {
  const namesIt = (ip) => ({
    code: "RESOURCE_EXHAUSTED",
    message: new RegExp(`${ip} cannot pin .* memlock limit is 64 KiB.*LimitMEMLOCK=infinity`),
  });
  for (const agent of [hosts[0], dpus[1]]) {
    const members = await join();
    const refused = (member) => assert.rejects(allreduce(member, 50_000), namesIt(ADDRESSES[agent.name]));
    await withMemlock(agent.pid, 65536, () => Promise.all(members.map(refused)));
    // A host refuses the one call. An engine's failure ends the group, and no link.
    const next = agent === hosts[0] ? members : await join();
    await Promise.all(next.map((member) => allreduce(member, 50_000)));
  }
}

export async function idle() {
  const wakeups = () =>
    dpus.map(({ pid }) => Number(/^voluntary_ctxt_switches:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]));
  const asleep = ({ pid }) => /State:\s+S/.test(readFileSync(`/proc/${pid}/status`, "utf8"));
  const before = wakeups();
  await sleep(1000);
  // One that spins never sleeps, and one that polls on a timer wakes far more often.
  for (const [index, count] of wakeups().entries()) assert.ok(count - before[index] < 200, `${count - before[index]}`);
  await eventually(() => assert.ok(dpus.every(asleep)));
}

export async function killedPeer() {
  const members = await join();
  const arrays = await Promise.all(members.map((member) => numbered(member, MiB / 4)));
  const failures = members.map(({ group, rank }) =>
    assert.rejects(async () => {
      for (const round of range(1000)) {
        const call = group.allreduce(arrays[rank], { op: "max" });
        if (round === 1 && rank === 1) setTimeout(() => void dpus[1].stop("SIGKILL"), 20);
        await call;
      }
    }, { code: "PEER_LOST", ranks: [1] }),
  );
  await Promise.all(failures);
  assert.deepEqual(objectsOf(hosts[1].pid, "mr"), []);
}

/** The killed DPU comes back under the unit that we ship, with only its paths changed. */
export async function sandbox() {
  const [unit, home] = ["/etc/systemd/system/offramp-dpu.service", dirname(dpus[1].config)];
  appendFileSync("/etc/passwd", "offramp:x:990:990::/:/bin/false\n");
  appendFileSync("/etc/group", "offramp:x:990:\n");
  run("chown", "-R", "offramp:", home);
  run("chmod", "a+rx", lab.folder);
  copyFileSync("/guest/offramp/packaging/systemd/offramp-dpu.service", unit);
  mkdirSync(`${unit}.d`);
  const command = `/guest/node /guest/offramp/dist/cli/main.js agent --role dpu --config ${dpus[1].config}`;
  const changes = ["ExecStart=", `ExecStart=${command}`, `ReadWritePaths=${home}`, `StandardOutput=append:${dpus[1].log}`];
  writeFileSync(`${unit}.d/paths.conf`, ["[Service]", ...changes, ""].join("\n"));
  run("systemctl", "start", "--no-block", "--job-mode=ignore-dependencies", "offramp-dpu");
  await lab.paired({ timeoutMs: PATIENCE_MS });
  assert.equal((await pairingOf(hosts[1])).link, "rdma");
  const pid = run("systemctl", "show", "--value", "--property=MainPID", "offramp-dpu").trim();
  assert.match(readFileSync(`/proc/${pid}/status`, "utf8"), /Uid:\s+990.*CapBnd:\s+0+\n.*Seccomp:\s+2/s);
  await Promise.all((await join()).map((member) => allreduce(member, 50_000)));
}

/** Each host loses its DPU to silence, and can pin nothing when that comes back. */
export async function fallBack() {
  const cards = [dpus[0].pid, Number(run("systemctl", "show", "--value", "--property=MainPID", "offramp-dpu"))];
  const [auto, demanding] = hosts;
  const reconnect = async () => {
    for (const pid of cards) process.kill(pid, "SIGSTOP");
    for (const host of hosts) await eventually(async () => assert.equal((await pairingOf(host)).link, ""));
    for (const pid of cards) process.kill(pid, "SIGCONT");
    await eventually(async () => assert.match(formatAgents([await getStatus(auto.socket)]), /paired \(tcp\).*not RDMA: .*memlock limit is 0 B/s));
    await eventually(async () => assert.match((await pairingOf(demanding)).reason, /rdma data link failed its test: .*memlock limit is 0 B/));
  };
  await withMemlock(auto.pid, 0, () => withMemlock(demanding.pid, 0, reconnect));
  await lab.paired({ timeoutMs: PATIENCE_MS });
  assert.deepEqual([(await pairingOf(auto)).link, (await pairingOf(demanding)).link], ["tcp", "rdma"]);
  await Promise.all((await join()).map((member) => allreduce(member, 50_000)));
}
