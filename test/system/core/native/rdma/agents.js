// Two nodes on Soft-RoCE, with a rank on each host. The steps build on one another. Starting Node is slow in an
// emulated machine, so only the two agents that get signals and limits have their own processes.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { credentials } from "@grpc/grpc-js";
import { dial, getStatus } from "../../../../../dist/cli/agent-status.js";
import { runAgent } from "../../../../../dist/cli/run-agent.js";
import { formatAgents } from "../../../../../dist/cli/status/agents.js";
import { connect } from "../../../../../dist/clients/typescript/index.js";
import { getSegment, putSegment } from "../../../../../dist/clients/typescript/pool/calls.js";
import {
  AllocateRequest,
  CallRequest,
  Collective,
  CollectivesClient,
  DataType,
  LeaveRequest,
  PairingState,
  ReduceOp,
  SessionRequest,
} from "../../../../../dist/common/api.js";
import { MiB, assertSame, bytesOverTcp, eventually, objectsOf, range, run, withMemlock } from "./support.js";
import { tracing } from "./trace.js";

const CLI = "/guest/offramp/dist/cli/main.js";
const PATIENCE_MS = 120_000;
/** Of 32-bit elements: enough for two stripes, and to be pinned off the event loop. */
const STRIPED_LENGTH = MiB / 4 + 1024;

/** As in nodes.ts. */
export const [host0, dpu0, host1, dpu1] = ["host0", "dpu0", "host1", "dpu1"].map((name, index) => ({
  ip: `10.9.${index >> 1}.${1 + (index % 2)}`,
  home: `/guest/${name}`,
  config: `/guest/${name}/offramp.toml`,
  socket: `/guest/${name}/agent.sock`,
  pid: process.pid,
}));

/** A session that has once declined to be direct stays with its agent, so direct and indirect ranks need separate clients. */
const clients = {};
let groups = 0;
/** The members of the newest group. */
let newest;

export async function join(way = "direct") {
  process.env.OFFRAMP_DIRECT = way === "direct" ? "1" : "0";
  const terms = { name: `group${groups++}`, size: 2, rendezvous: host0.ip };
  const patience = { timeoutMs: PATIENCE_MS, callTimeoutMs: PATIENCE_MS };
  newest = await Promise.all(
    clients[way].map(async (client, rank) => ({
      rank,
      client,
      group: await client.joinGroup({ ...terms, ...patience, rank }),
    })),
  );
  return newest;
}

async function numbered({ client, rank }, length) {
  const array = await client.allocate(Int32Array, length);
  for (let at = 0; at < length; at++) array[at] = at + 7 * rank;
  return array;
}

const assertEach = (array, expected) =>
  assert.equal(
    array.findIndex((value, at) => value !== expected(at)),
    -1,
  );
const sumAt = (at) => 2 * at + 7;

export async function allreduce(member, length) {
  const array = await numbered(member, length);
  try {
    assert.equal((await member.group.allreduce(array, { op: "sum" })).executedOn, "dpu");
    assertEach(array, sumAt);
  } finally {
    await member.client.free(array);
  }
}

const pairingOf = async ({ socket }) => (await getStatus(socket)).pairings[0];

export const stateOf = ({ pid }) => readFileSync(`/proc/${pid}/status`, "utf8");

/** Each connection also pins its control buffers, which have this size. */
export const grantsOf = ({ pid }) => objectsOf(pid, "mr").filter(({ mrlen }) => mrlen !== 2 * 128 * 8 * 48 + 1);

export async function untilPaired() {
  for (const agent of [dpu1, dpu0, host1, host0])
    await eventually(async () => assert.equal((await pairingOf(agent)).state, PairingState.PAIRED), 500);
}

/** Under the unit that we ship, with only its paths changed. */
function startInSandbox({ home, config }) {
  const unit = "/etc/systemd/system/offramp-dpu.service";
  appendFileSync("/etc/passwd", "offramp:x:990:990::/:/bin/false\n");
  appendFileSync("/etc/group", "offramp:x:990:\n");
  run("chown", "-R", "990:990", home);
  copyFileSync("/guest/offramp/packaging/systemd/offramp-dpu.service", unit);
  mkdirSync(`${unit}.d`);
  const command = `${process.execPath} ${CLI} agent --role dpu --config ${config}`;
  const changes = [
    "ExecStart=",
    `ExecStart=${command}`,
    `ReadWritePaths=${home}`,
    "StandardOutput=append:/tmp/sandbox.log",
  ];
  writeFileSync(`${unit}.d/paths.conf`, ["[Service]", ...changes, ""].join("\n"));
  spawn("tail", ["-F", "-n+1", "/tmp/sandbox.log"], { stdio: ["ignore", 2, "ignore"] });
  run("systemctl", "start", "--job-mode=ignore-dependencies", "offramp-dpu");
  return Number(run("systemctl", "show", "--value", "--property=MainPID", "offramp-dpu"));
}

export async function start() {
  host0.pid = spawn(process.execPath, [CLI, "agent", "--config", host0.config], { stdio: ["ignore", 2, 2] }).pid;
  dpu1.pid = startInSandbox(dpu1);
  assert.match(stateOf(dpu1), /Uid:\s+990.*CapBnd:\s+0+\n.*Seccomp:\s+2/s);
  for (const { config } of [host1, dpu0]) await runAgent({ config });
  await untilPaired();
  for (const agent of [host0, dpu0, host1, dpu1]) {
    const { link, whyNotRdma } = await pairingOf(agent);
    assert.deepEqual({ link, whyNotRdma }, { link: "rdma", whyNotRdma: "" });
  }
  for (const way of ["direct", "agent"])
    clients[way] = await Promise.all([host0, host1].map(({ socket }) => connect({ socket })));
}

export async function collectives() {
  for (const way of ["agent", "direct"]) await collectivesBy(way);
}

async function collectivesBy(way) {
  const members = await join(way);
  for (const { group } of members) assert.equal(group.whyNotDirect ? "agent" : "direct", way, group.whyNotDirect);
  const before = bytesOverTcp();
  const length = 60_002;
  const half = length / 2;
  const play = async (member) => {
    const { client, group, rank } = member;
    for (const count of [2, 50_003]) await allreduce(member, count);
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
  assert.ok(bytesOverTcp() - before < 150_000, `${bytesOverTcp() - before} bytes went over TCP`);
  for (const { socket } of [dpu0, dpu1])
    assert.deepEqual((await getStatus(socket)).agent.load.fabric, [{ link: "rdma", count: 1, whyNotRdma: "" }]);
  // The keys have died with their segments.
  assert.deepEqual(grantsOf(host0), []);
}

/** The host's secondary connection to the DPU's second thread shares the primary's protection domain. */
export async function stripes() {
  await Promise.all((await join("agent")).map((member) => allreduce(member, STRIPED_LENGTH)));
  const connections = objectsOf(host0.pid, "qp");
  assert.deepEqual(
    connections.map(({ state }) => state),
    ["RTS", "RTS"],
  );
  assert.equal(connections[0].pdn, connections[1].pdn ?? "unknown");
}

/** Each way that a request can first name a large segment. The next is sent while that one waits for its pin. */
export async function pinsOffTheLoop() {
  const members = await join("agent");
  const length = 10_000;
  const play = async ({ client, group, rank }) => {
    const arrays = [];
    for (const each of range(3)) arrays[each] = await client.allocate(Int32Array, STRIPED_LENGTH);
    const [called, planned, posted] = arrays.map((array) => array.subarray(0, length).fill(1 + rank));
    const small = Int32Array.of(rank);
    await Promise.all([called, small].map((array) => group.allreduce(array, { op: "sum" })));
    const plan = await group.plan("allreduce", planned, { op: "sum" });
    await plan.start();
    await plan.free();
    if (rank === 0) await group.passiveSend(posted, { to: 1 });
    else await group.passiveReceive(posted);
    assert.deepEqual(
      [called, small, planned, posted].map((array) => array.at(-1)),
      [3, 1, 3, 1],
    );
    for (const array of arrays) await client.free(array);
  };
  await tracing("pin", async (pins) => {
    await Promise.all(members.map(play));
    const threads = pins().flatMap(({ thread, length }) =>
      length >= 4 * STRIPED_LENGTH && length < 2 * MiB ? thread : [],
    );
    assert.equal(threads.length, 6);
    assert.deepEqual(
      threads.filter((thread) => thread === host0.pid || thread === host1.pid),
      [],
    );
  });
}

/** The second call must not overtake the first, and the session must outlive the client's last request. */
export async function pinsOverGrpc() {
  const client = new CollectivesClient(`unix:${host1.socket}`, credentials.createInsecure());
  const stream = client.session();
  const responses = stream[Symbol.asyncIterator]();
  let id = 0;
  const ask = ($case, request) =>
    stream.write(SessionRequest.fromPartial({ id: ++id, body: { $case, [$case]: request } }));
  const answers = async (count) => {
    const bodies = [];
    while (bodies.length < count) bodies.push((await responses.next()).value.body);
    return bodies.map((body) => body.error?.message ?? body.$case).sort();
  };
  ask("join", { group: 1, name: "alone", size: 1 });
  ask("allocate", { segment: 1, length: 4 * STRIPED_LENGTH });
  assert.deepEqual(await answers(2), ["allocated", "joined"]);
  const sum = { group: 1, collective: Collective.ALLREDUCE, type: DataType.I32, op: ReduceOp.SUM };
  ask("call", { ...sum, sequence: 0, buffer: { place: { $case: "range", range: { segment: 1, length: 40_000 } } } });
  ask("call", { ...sum, sequence: 1, buffer: { place: { $case: "zeros", zeros: 4 } } });
  stream.end();
  assert.deepEqual(await answers(2), ["result", "result"]);
  assert.ok((await responses.next()).done);
  client.close();
}

/** Writing a file anew gives it other pages than those that were pinned. */
export async function rewrittenFile() {
  const client = new CollectivesClient(`unix:${host1.socket}`, credentials.createInsecure());
  const ask = (method, type, request) =>
    promisify(client[method]).call(client, type.fromPartial({ group: "file", size: 1, ...request }));
  const length = 40_000;
  const { path } = await ask("allocate", AllocateRequest, { length: 2 * length });
  const [buffer, into] = [0, length].map((offset) => ({ path, offset, length }));
  for (const sequence of range(3)) {
    const given = randomBytes(length);
    writeFileSync(path, Buffer.concat([given], 2 * length));
    await ask("call", CallRequest, { sequence, collective: Collective.ALLREDUCE, type: DataType.U8, buffer, into });
    assertSame(readFileSync(path).subarray(length), given);
  }
  await ask("leave", LeaveRequest, {});
  client.close();
}

export async function sendAndReceive() {
  const members = await join();
  const [before, length] = [bytesOverTcp(), 100_000];
  const play = async (member) => {
    const { client, group, rank } = member;
    const [array, into] = [await numbered(member, length), await client.allocate(Int32Array, length)];
    await Promise.all([group.send(array, { to: 1 - rank }), group.receive(into, { from: 1 - rank })]);
    assertEach(into, (at) => at + 7 * (1 - rank));
    for (const each of [array, into]) await client.free(each);
  };
  await Promise.all(members.map(play));
  assert.ok(bytesOverTcp() - before < 150_000, `${bytesOverTcp() - before} bytes went over TCP`);
}

export async function pool() {
  const terms = { peer: "host1", dial: () => dial(host1.socket) };
  const key = { name: "kept", user: "", dpu: "" };
  const bytes = randomBytes(300_000);
  await putSegment(terms, { key, length: bytes.length }, [bytes]);
  const chunks = [];
  await getSegment(terms, key, () => (chunk) => void chunks.push(Buffer.from(chunk)));
  assertSame(Buffer.concat(chunks), bytes);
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
  await eventually(() => assert.deepEqual(grantsOf(host0), []));
}

/** Rank 0 calls first, so that its DPU has the call, but can touch no byte until rank 1 has called too. */
export async function stoppedHost() {
  const members = await join("agent");
  const length = 50_000;
  const arrays = await Promise.all(members.map((member) => numbered(member, length)));
  const first = members[0].group.allreduce(arrays[0], { op: "sum" });
  await eventually(() => assert.equal(grantsOf(host0).length, 1));
  await getStatus(host0.socket);
  process.kill(host0.pid, "SIGSTOP");
  try {
    await eventually(() => assert.match(stateOf(host0), /State:\s+T/));
    assertEach(arrays[0], (at) => at);
    await members[1].group.allreduce(arrays[1], { op: "sum" });
    for (const array of arrays) await eventually(() => assertEach(array, sumAt));
  } finally {
    process.kill(host0.pid, "SIGCONT");
  }
  await first;
}

export async function lowMemlock() {
  const namesIt = (ip) => ({
    code: "RESOURCE_EXHAUSTED",
    message: new RegExp(`${ip} cannot pin .* memlock limit is 64 KiB.*LimitMEMLOCK=infinity`),
  });
  // The limit is lowered once before the workers have their connections, whose queues are pinned too, and once after.
  for (const agent of [dpu1, host0, dpu1]) {
    const members = await join("agent");
    const refused = (member) => assert.rejects(allreduce(member, STRIPED_LENGTH), namesIt(agent.ip));
    await withMemlock(agent.pid, 65536, () => Promise.all(members.map(refused)));
    // A host refuses the one call. An engine's failure ends the group, and no link.
    const next = agent === host0 ? members : await join("agent");
    await Promise.all(next.map((member) => allreduce(member, agent === host0 ? STRIPED_LENGTH : 50_000)));
  }
}

export async function idle() {
  const ticks = ({ pid }) =>
    readFileSync(`/proc/${pid}/stat`, "utf8")
      .split(" ")
      .slice(13, 15)
      .reduce((sum, each) => sum + Number(each), 0);
  // CPU time in hundredths of a second. An agent that polled for completions would use all of it.
  await eventually(async () => {
    const before = ticks(host0) + ticks(dpu1);
    await sleep(1000);
    assert.ok(ticks(host0) + ticks(dpu1) - before < 20);
  });
}

/** An agent of each node is frozen until its link is given up, and can pin nothing when it comes back. */
export async function fallBack() {
  const reconnect = async () => {
    for (const { pid } of [host0, dpu1]) process.kill(pid, "SIGSTOP");
    await sleep(6000);
    for (const agent of [dpu0, host1]) await eventually(async () => assert.equal((await pairingOf(agent)).link, ""));
    for (const { pid } of [host0, dpu1]) process.kill(pid, "SIGCONT");
    const fellBack = /paired \(tcp\).*not RDMA: .*memlock limit is 0 B/s;
    await eventually(async () => assert.match(formatAgents([await getStatus(host0.socket)]), fellBack));
    const refused = /rdma data link failed its test: .*memlock limit is 0 B/;
    await eventually(async () => assert.match((await pairingOf(dpu1)).reason, refused));
  };
  await withMemlock(host0.pid, 0, async () => {
    await withMemlock(dpu1.pid, 0, reconnect);
    await untilPaired();
    await join();
  });
  assert.deepEqual([(await pairingOf(host0)).link, (await pairingOf(host1)).link], ["tcp", "rdma"]);
  await Promise.all(newest.map((member) => allreduce(member, 50_000)));
}

/** The group that `fallBack` has left running keeps the tcp link, for longer than the DPU waits to ask. */
export async function backToRdma() {
  const members = newest;
  for (const until = Date.now() + 11_000; Date.now() < until; await sleep(1000))
    await Promise.all(members.map((member) => allreduce(member, 2)));
  assert.equal((await pairingOf(host0)).link, "tcp");
  for (const { group } of members) await group.leave();
  for (const agent of [host0, dpu0]) {
    await eventually(async () => {
      const { link, whyNotRdma, state } = await pairingOf(agent);
      assert.deepEqual({ link, whyNotRdma, state }, { link: "rdma", whyNotRdma: "", state: PairingState.PAIRED });
    }, 500);
  }
  await Promise.all((await join()).map((member) => allreduce(member, 50_000)));
}

export async function killedPeer() {
  const play = async (member) => {
    const array = await numbered(member, STRIPED_LENGTH);
    for (const round of range(1000)) {
      const call = member.group.allreduce(array, { op: "max" });
      if (round === 1 && member.rank === 1) setTimeout(() => process.kill(dpu1.pid, "SIGKILL"), 10);
      await call;
    }
  };
  await Promise.all((await join()).map((member) => assert.rejects(play(member), { code: "PEER_LOST", ranks: [1] })));
}
