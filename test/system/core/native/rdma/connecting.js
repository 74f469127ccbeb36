// How an rdma link comes about, and who may take part.
import assert from "node:assert/strict";
import { connect } from "node:net";
import { dialLink, newToken } from "../../../../../dist/core/links/admission.js";
import { Fabric } from "../../../../../dist/core/links/fabric.js";
import { measureLink } from "../../../../../dist/core/links/ping.js";
import { IP, listener, leavesNothing, listen, memory, pair, serve, sharedPlanes, twoPlanes, write } from "./ends.js";
import { MiB, eventually, objectsOf, range, withMemlock } from "./support.js";
import { tracing } from "./trace.js";

/** As in core/native/plane/transports/wire.h. */
const HEADER_BYTES = 16;
const [HEARTBEAT, WRITE, INVITATION, CLOSE_REASON, CONTROLS] = [0, 2, 8, 9, 10];

function record(kind, key = 0, length = 0) {
  const bytes = Buffer.alloc(HEADER_BYTES + length, "x").fill(0, 0, HEADER_BYTES);
  bytes[0] = kind;
  bytes.writeUInt32LE(key, 8);
  bytes.writeUInt32LE(length, 12);
  return bytes;
}

async function works([near, far]) {
  assert.equal(await write(near, memory(2), far.grant(memory(2))), "done", near.closure?.reason);
}

export async function trafficClass() {
  for (const [planes, tos] of [
    [sharedPlanes(), 106],
    [twoPlanes(64 * MiB, 34), 34],
  ]) {
    await tracing("cm_send_req", async (requests) => {
      await works(await pair({ planes }));
      assert.deepEqual(new Set(requests().map((request) => request.tos)), new Set([tos]));
    });
  }
  await leavesNothing();
}

/** The listener's loop stands still once it has sent its invitation. The kernel's own repeats are not traced. */
export async function dialsAgain() {
  await tracing("cm_send_req", async (requests) => {
    const ends = await pair({ admitted: ({ plane }) => plane.watch.want(0) });
    try {
      await eventually(() => assert.ok(requests().length > 1));
    } finally {
      ends[1].plane.watch.want(1);
    }
    await works(ends);
  });
  await leavesNothing();
}

export async function wrongSecret() {
  // The secret follows a heartbeat and the invitation's header.
  const garbling = (port) =>
    serve(IP, (dialler) => {
      const listener = connect(port, IP);
      let passed = 0;
      listener.on("data", (bytes) => {
        const at = 2 * HEADER_BYTES + 15 - passed;
        if (at >= 0 && at < bytes.length) bytes[at] ^= 1;
        passed += bytes.length;
      });
      dialler.pipe(listener).pipe(dialler);
      for (const socket of [dialler, listener]) socket.on("error", () => {});
    });
  await tracing("cm_send_rej", async (rejections) => {
    const [near, far] = await pair({ via: garbling });
    const writing = write(near, memory(2), far.grant(memory(2)));
    assert.match((await far.ended).reason, /no RDMA connection was made in time/);
    assert.equal(await writing, "lost");
    assert.ok(rejections().length > 0);
  });
  await leavesNothing();
}

export async function malformedRecords() {
  const bystanders = await pair();
  const invitation = record(INVITATION, 1, 16);
  const malformed = [
    [record(INVITATION, 1, 15)],
    [record(INVITATION, 0, 16)],
    [record(INVITATION, 65536, 16)],
    [invitation, invitation],
    [record(CLOSE_REASON, 0, 1025)],
    [record(WRITE, 1, 4)],
    [record(CONTROLS, 0, 48)],
  ];
  for (const records of malformed) {
    const port = await serve(IP, (socket) => {
      socket.on("error", () => {}).resume();
      socket.write(Buffer.concat([record(HEARTBEAT), ...records]));
    });
    let link;
    await dialLink(
      sharedPlanes()[0],
      "rdma",
      { to: { host: IP, port }, token: newToken() },
      (it) => (link = listen(it)),
    );
    assert.equal((await link.ended).reason, `it broke the protocol: a record of kind ${records.at(-1)[0]}`);
  }
  await works(bystanders);
  await leavesNothing();
}

async function twoFabrics(ip, settings) {
  const sides = [];
  for (const [index, setting] of settings.entries()) {
    const entrance = await listener(sharedPlanes()[index], ip);
    const agent = { bootId: `${index}`, name: `engine${index}`, address: `${ip}:1` };
    const ask = async (_, preference) => ({
      ...sides[1 - index].fabric.admit(agent, preference),
      dataPort: sides[1 - index].port,
    });
    const fabric = new Fabric(agent.bootId, entrance, ask, setting);
    const frames = [];
    fabric.handler = { frame: (_, { group }) => frames.push(group), lost() {}, canCloseIdle: () => true };
    sides.push({ agent, fabric, frames, port: entrance.dataPort });
  }
  return sides;
}

async function linkBetween(sides) {
  const peer = sides[0].fabric.peer(sides[1].agent);
  peer.send({ group: "early" });
  if (await new Promise((settled) => peer.whenSettled(settled)))
    await eventually(() => assert.equal(sides[1].frames.length, 1));
  sides[1].frames.length = 0;
  const [ours, theirs] = sides.map(({ fabric }) => fabric.report());
  assert.deepEqual(ours, theirs);
  return ours[0] ? `${ours[0].link} ${ours[0].whyNotRdma}` : `lost ${peer.reason}`;
}

const closeAll = (sides) => sides.forEach(({ fabric }) => fabric.close("the test is over"));

export async function fabricChoice() {
  const choice = async (ip, settings) => {
    const sides = await twoFabrics(ip, settings);
    return linkBetween(sides).finally(() => closeAll(sides));
  };
  assert.equal(await choice(IP, ["auto", "auto"]), "rdma ");
  assert.equal(await choice(IP, ["tcp", "auto"]), "tcp network.link is tcp on engine0");
  assert.match(await choice("127.0.0.1", ["auto", "auto"]), /^tcp .*no RDMA device .* address 127.0.0.1$/);
  assert.match(await choice("127.0.0.1", ["auto", "rdma"]), /^lost .*no RDMA device .* address 127.0.0.1$/);
  await leavesNothing();
}

export async function linkForPing() {
  for (const [ip, kind] of [
    [IP, "rdma"],
    ["127.0.0.1", "tcp"],
  ]) {
    const [near, far] = await twoFabrics(ip, ["auto", "auto"]);
    const link = await near.fabric.linkForPing(far.agent);
    assert.equal(link.kind, kind);
    await measureLink(link, true);
    assert.deepEqual([...near.fabric.report(), ...far.fabric.report()], []);
    link.close("the test is over");
  }
  await leavesNothing();
}

export async function fabricTriesAgain() {
  const sides = await twoFabrics(IP, ["auto", "auto"]);
  assert.match(await withMemlock(process.pid, 0, () => linkBetween(sides)), /^tcp .*memlock limit is 0 B/);
  await eventually(() => {
    for (const { fabric } of sides) range(2).forEach(() => fabric.sweep());
    assert.deepEqual([...sides[0].fabric.report(), ...sides[1].fabric.report()], []);
  });
  assert.equal(await linkBetween(sides), "rdma ");
  assert.equal(objectsOf(process.pid, "qp").length, 2);
  closeAll(sides);
  await leavesNothing();
}
