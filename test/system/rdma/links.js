// The rdma link by itself, with both ends in the guest's process.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Admissions, dialLink, digestOf, linkOn, newToken } from "../../../dist/core/links/admission.js";
import { Fabric } from "../../../dist/core/links/fabric.js";
import { Region, viewOf } from "../../../dist/core/memory/region.js";
import { MiB, assertSame, eventually, objectsOf, range, run, withMemlock } from "./support.js";

const IP = "10.9.0.1";
const marker = (group) => ({ group });

async function door(host) {
  const admissions = new Admissions();
  const server = createServer((socket) => admissions.accept(socket)).listen(0, host);
  await once(server.unref(), "listening");
  return { admissions, to: { host, port: server.address().port } };
}

function listen(link) {
  link.frames = [];
  link.ended = new Promise((closed) => {
    link.handler = { frame: ({ group }) => (link.frames.push(group), link.onFrame?.(group)), closed };
  });
  return link;
}

/** The end that dialled, then the end that listened. */
async function pair({ ip = IP, trunk } = {}) {
  const { admissions, to } = await door(ip);
  const token = newToken();
  const ends = [];
  admissions.expect(digestOf(token), (fd) => (ends[1] = listen(linkOn("rdma", fd, trunk))).greet());
  await dialLink("rdma", { to, token }, (link) => (ends[0] = listen(link)));
  return ends;
}

const regions = [];
function memory(length, bytes) {
  const region = Region.createShared(length);
  regions.push(region);
  if (bytes) region.view(0, length).set(bytes);
  return { region, offset: 0, length };
}

const move = (link, verb, local, remote) =>
  Promise.race([
    new Promise((done) => link[verb](local, remote, done)),
    link.ended.then(({ reason }) => assert.fail(reason)),
  ]);

async function leavesNothing(...links) {
  for (const link of links) link.close("the test is over");
  for (const region of regions.splice(0)) region.release();
  assert.match(run("rdma", "resource"), / pd 1 cq 1 qp 1 cm_id 0 mr 0 /, "more is left than the kernel's own");
}

export async function framesFollowWrites() {
  for (const ip of [IP, "fd09::1"]) {
    const [near, far] = await pair({ ip });
    const sent = [1, 0, 4097, ip === IP ? MiB : 5, 17].map((length) => randomBytes(length));
    const targets = sent.map(({ length }) => memory(length));
    const found = [];
    far.onFrame = (index) => found.push(sent[index].equals(viewOf(targets[index])) && Number(index));
    for (const [index, bytes] of sent.entries()) {
      near.write(memory(bytes.length, bytes), far.grant(targets[index]), () => {});
      near.send(marker(String(index)));
    }
    await eventually(() => assert.equal(far.frames.length, sent.length));
    assert.deepEqual(found, range(sent.length));
    await leavesNothing(near, far);
  }
}

export async function manyReads() {
  const [near, far] = await pair();
  const bytes = randomBytes(900);
  const [source, into] = [memory(900, bytes), memory(900)];
  const pieces = range(300).map((at) => ({ offset: 3 * at, length: 3 }));
  const reads = pieces.map((piece) => move(near, "read", { ...into, ...piece }, far.grant({ ...source, ...piece })));
  assert.ok((await Promise.all(reads)).every(Boolean));
  assertSame(viewOf(into), bytes);
  // Once each, however many transfers there were.
  assert.equal(objectsOf(process.pid, "mr").length, 2);
  await leavesNothing(near, far);
}

export async function staleKeys() {
  const ends = await pair();
  const [stranger, strangersPeer] = await pair();
  for (const [near, far] of [ends, ends.toReversed()]) {
    const [old, fresh] = [randomBytes(100), randomBytes(100)];
    const [target, other, local] = [memory(100, old), memory(100, old), memory(100, fresh)];
    const stale = far.grant(target);
    assert.equal(await move(near, "read", memory(100), stale), true);
    far.revoke(target.region);
    const live = far.grant(other);
    const refused = [
      stale,
      // As when a device gives the dead key to the next region.
      { ...stale, region: live.region },
      { ...live, offset: live.offset + 1 },
      strangersPeer.grant(target),
    ];
    for (const remote of refused) {
      for (const verb of ["write", "read"]) assert.equal(await move(near, verb, local, remote), false);
    }
    for (const span of [target, other]) assertSame(viewOf(span), old);
    assertSame(viewOf(local), fresh);
    assert.equal(await move(near, "write", local, live), true);
    assertSame(viewOf(other), fresh);
  }
  await leavesNothing(...ends, stranger, strangersPeer);
}

/** Both ends write at once, and some of the regions die under them. */
export async function refusalsHarmNobodyElse() {
  const ends = await pair();
  const bytes = randomBytes(20_000);
  const source = memory(bytes.length, bytes);
  // The deadline for connecting runs until a transfer ends, and an emulated machine is slow to set up all of those below.
  assert.ok(await move(ends[0], "write", source, ends[1].grant(memory(bytes.length))));
  const writeMany = async ([near, far], every) => {
    const targets = range(30).map(() => memory(bytes.length));
    const doomed = (index) => index % every === 2;
    const early = [];
    far.onFrame = (index) => doomed(index) || bytes.equals(viewOf(targets[index])) || early.push(index);
    const remotes = targets.map((target) => far.grant(target));
    targets.forEach(({ region }, index) => doomed(index) && region.release());
    const outcomes = remotes.map((remote, index) => {
      const both = Promise.all([move(near, "write", source, remote), move(near, "write", source, remote)]);
      near.send(marker(String(index)));
      return both;
    });
    assert.deepEqual(
      await Promise.all(outcomes),
      range(30).map((index) => [!doomed(index), !doomed(index)]),
    );
    await eventually(() => assert.deepEqual(far.frames, range(30).map(String)));
    assert.deepEqual(early, []);
  };
  await Promise.all([writeMany(ends, 5), writeMany(ends.toReversed(), 7)]);
  await leavesNothing(...ends);
}

export async function closingFences() {
  const [near, far] = await pair();
  const [source, target] = [memory(MiB, Buffer.alloc(MiB, 1)), memory(MiB)];
  const remote = far.grant(target);
  let late = 0;
  await move(near, "write", source, remote);
  for (let count = 0; count < 20; count++) near.write(source, remote, () => near.closure && late++);
  far.close("enough");
  viewOf(target).fill(0);
  assert.deepEqual(far.closure, { reason: "enough", fenced: true, exhausted: false });
  assert.deepEqual(await near.ended, { reason: "the other side says: enough", fenced: true, exhausted: false });
  await sleep(200);
  assertSame(viewOf(target), Buffer.alloc(MiB));
  assert.equal(late, 0);
  await leavesNothing();
}

export async function branchesShareGrants() {
  const [near, trunk] = await pair();
  const [branch, branchEnd] = await pair({ trunk });
  const bytes = randomBytes(5000);
  const [source, into] = [memory(5000, bytes), memory(5000)];
  assert.equal(await move(branch, "read", into, trunk.grant(source)), true);
  assertSame(viewOf(into), bytes);
  trunk.close("enough");
  assert.deepEqual(branchEnd.closure, { reason: "enough", fenced: true, exhausted: false });
  await leavesNothing(near, branch);
}

async function twoFabrics(ip, settings) {
  const sides = [];
  for (const [index, setting] of settings.entries()) {
    const { admissions, to } = await door(ip);
    const agent = { bootId: `${index}`, name: `engine${index}`, address: `${ip}:1` };
    const ask = async (_, wish) => ({ ...sides[1 - index].fabric.admit(agent, wish), dataPort: sides[1 - index].port });
    const fabric = new Fabric(agent.bootId, admissions, ask, setting);
    const frames = [];
    fabric.handler = { frame: (_, { group }) => frames.push(group), lost() {} };
    sides.push({ agent, fabric, frames, port: to.port });
  }
  const peer = sides[0].fabric.peer(sides[1].agent);
  peer.send(marker("early"));
  if (await new Promise((settled) => peer.whenSettled(settled)))
    await eventually(() => assert.deepEqual(sides[1].frames, ["early"]));
  const [ours, theirs] = sides.map(({ fabric }) => fabric.report());
  assert.deepEqual(ours, theirs);
  const outcome = ours[0] ? `${ours[0].link} ${ours[0].whyNotRdma}` : `lost ${peer.reason}`;
  for (const { fabric } of sides) fabric.close("the test is over");
  return outcome;
}

export async function fabricChoice() {
  assert.equal(await twoFabrics(IP, ["auto", "auto"]), "rdma ");
  assert.equal(await twoFabrics(IP, ["tcp", "auto"]), "tcp network.link is tcp on engine0");
  assert.match(await twoFabrics("127.0.0.1", ["auto", "auto"]), /^tcp .*no RDMA device .* address 127.0.0.1$/);
  assert.match(await twoFabrics("127.0.0.1", ["auto", "rdma"]), /^lost .*no RDMA device .* address 127.0.0.1$/);
  const unpinned = await withMemlock(process.pid, 0, () => twoFabrics(IP, ["auto", "auto"]));
  assert.match(unpinned, /^tcp .*memlock limit is 0 B/);
  await leavesNothing();
}
