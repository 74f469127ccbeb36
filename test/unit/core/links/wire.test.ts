// A link against a plain socket, which cuts records up, stops reading, falls silent and breaks the rules.
import { once } from "node:events";
import { setImmediate as turn, setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { Link, MAX_TRANSFER_BYTES, type LinkKind } from "../../../../core/links/link.js";
import { viewOf } from "../../../../core/memory/region.js";
import { Frame } from "../../../../common/agents/internal.js";
import { range } from "../../../support/cluster.js";
import {
  closeAfterTest,
  connection,
  control,
  Control,
  controls,
  flowsOver,
  holds,
  Kind,
  linkPair,
  listen,
  marker,
  memory,
  newPlane,
  noise,
  PATIENCE,
  readRecords,
  record,
  recordWith,
  startCopy,
} from "./support.js";

const named = (name: string) => recordWith(Kind.FRAME, Frame.encode(marker(name)).finish());
const spanOf = (length: number) => ({ region: 1, offset: 0, length });
const ACKNOWLEDGEMENT = record(1 << 8, spanOf(0));
/** The least that is spliced. */
const LENT = { chunkBytes: 64 * 1024, window: 1 };
const shared = newPlane();

async function setUp(length = 40, kind: LinkKind = "tcp", plane = shared) {
  const [fd, socket] = await connection();
  const [link, local] = [Link.over(plane, kind, fd, false), memory(length)];
  closeAfterTest(link);
  onTestFinished(() => void socket.destroy());
  return { plane, link, socket, local, remote: link.grant(local), flow: flowsOver(link), ...listen(link) };
}

// Silence takes seconds, so it begins now and the last test looks at it.
const idle = await linkPair("tcp", shared);
const silent = await Promise.all(
  (["tcp", "dma"] as const).map(async (kind) => {
    const [fd, socket] = await connection();
    const link = Link.over(shared, kind, fd, false);
    const read = kind === "tcp" && startCopy(shared, link.reach(spanOf(1)), new Uint8Array(1)).done;
    const quiet = vi.waitUntil(() => shared.native.activity(link.id).quiet, { timeout: 60_000, interval: 100 });
    return { socket, read, quiet, closed: listen(link).closed };
  }),
);

test.each([1, 3, 15, 17, 55])("reads records that come %d bytes at a time", async (step) => {
  const { socket, local, remote, frames } = await setUp();
  const payload = Buffer.from(range(40));
  const stream = Buffer.concat([named("a"), record(Kind.WRITE, remote, payload), named(""), named("b")]);
  for (let at = 0; at < stream.length; at += step) {
    socket.write(stream.subarray(at, at + step));
    await turn();
  }
  await vi.waitFor(() => expect(frames.map(({ group }) => group)).toEqual(["a", "", "b"]), PATIENCE);
  expect(Buffer.from(viewOf(local))).toEqual(payload);
});

test.each(["frame", "write"])("goes on after a %s that filled the socket, with records behind it", async (what) => {
  const { plane, link, socket, local } = await setUp();
  const large = noise(1, MAX_TRANSFER_BYTES);
  const far = { region: 7, offset: 2 ** 47 + 2 ** 31 + 0x8001, length: 40 };
  const whole = { ...far, length: large.length };
  const name = large.toString("hex", 0, large.length / 2);
  const first = what === "frame" ? named(name) : record(Kind.WRITE, whole, large);
  if (what === "frame") link.send(marker(name));
  else startCopy(plane, large, link.reach(whole), { chunkBytes: large.length });
  await sleep(20);
  for (let read = 0; read < 300; read++) startCopy(plane, link.reach(far), local);
  const next = readRecords(socket);
  expect(first.equals(await next())).toBe(true);
  for (let read = 0; read < 300; read++) expect(await next()).toEqual(record(Kind.READ, far));
  expect(link.closure).toBeUndefined();
});

const credit = control(Control.CREDIT);

test.each<[LinkKind, string, Buffer]>([
  ["tcp", "a record of kind 99", record(99, spanOf(0))],
  ["tcp", "a record of kind 6", record(Kind.SHARE, spanOf(0))],
  ["tcp", "a record of 4294967295 bytes", record(Kind.FRAME, spanOf(2 ** 32 - 1))],
  ["tcp", "a record of 4194305 bytes", record(Kind.WRITE, spanOf(MAX_TRANSFER_BYTES + 1))],
  ["tcp", "an answer to no read", record(Kind.DATA, spanOf(1), Buffer.alloc(1))],
  ["tcp", "an acknowledgement of nothing", ACKNOWLEDGEMENT],
  ["tcp", "a part of a credit", controls(credit.subarray(1))],
  ["tcp", "a control of kind 4", controls(control(4))],
  ["tcp", "two credits for one message", controls(credit, credit)],
  ["tcp", "an answer to no credit", controls(control(Control.DECLINE))],
  ["tcp", "a message for no credit", recordWith(Kind.MESSAGE, Buffer.alloc(1))],
  ["tcp", "a frame that ends within a field", recordWith(Kind.FRAME, Buffer.of(0x0a, 5, 1))],
  ["dma", "a record of kind 2", record(Kind.WRITE, spanOf(0))],
  ["dma", "a record of kind 6", recordWith(Kind.SHARE, Buffer.alloc(15))],
  ["dma", "an acknowledgement of nothing", ACKNOWLEDGEMENT],
])("a %s link closes on %s", async (kind, what, bytes) => {
  const { socket, closed, frames } = await setUp(40, kind);
  socket.write(Buffer.concat([bytes, named("too late")]));
  expect((await closed).reason).toBe(`it broke the protocol: ${what}`);
  expect(frames).toEqual([]);
});

test.each([
  ["an answer to no read", Kind.DATA],
  ["a message for no credit", Kind.MESSAGE],
])("closes on more bytes than it asked for, as %s, and stores none", async (what, kind) => {
  const { plane, link, socket, local, flow, closed } = await setUp();
  const { done } = startCopy(plane, kind === Kind.DATA ? link.reach(spanOf(40)) : flow(1), local);
  const asking = await readRecords(socket)();
  socket.write(recordWith(kind, noise(1, 41), kind === Kind.DATA ? 0 : asking.readUInt32LE(20)));
  expect((await closed).reason).toBe(`it broke the protocol: ${what}`);
  expect([(await done)?.cause, holds(local, Buffer.alloc(40))]).toEqual(["lost", true]);
});

test("closes on a credit for less than its message", async () => {
  const { plane, socket, local, flow, closed } = await setUp();
  const { done } = startCopy(plane, local, flow(1));
  socket.write(controls(control(Control.CREDIT, { length: 39 })));
  expect((await closed).reason).toBe("it broke the protocol: a credit of 39 bytes for 40");
  expect(await done).toMatchObject({ cause: "lost", peer: flow(1).peer });
});

test("delivers nothing of a frame that was cut short", async () => {
  const { socket, closed, frames } = await setUp();
  socket.end(named("unfinished").subarray(0, -1));
  expect(await closed).toEqual({
    reason: "it closed the connection",
    fenced: true,
    exhausted: false,
    hungUp: false,
    badAddress: false,
  });
  expect(frames).toEqual([]);
});

/** Sends batches until the link closes, and never reads. */
async function flood({ link, socket }: Awaited<ReturnType<typeof setUp>>, batch: (round: number) => Buffer) {
  for (let round = 0; round < 1000 && !link.closure; round++) {
    await new Promise((sent) => socket.write(batch(round), sent));
    await turn();
  }
  return link.closure?.reason;
}

test.each([
  ["large", MAX_TRANSFER_BYTES],
  ["empty", 0],
])("gives up on a peer that asks for %s spans and never reads", async (_, length) => {
  const rig = await setUp(MAX_TRANSFER_BYTES);
  const requests = Buffer.concat(Array(4096).fill(record(Kind.READ, { ...rig.remote, length })));
  expect(await flood(rig, () => requests)).toBe("it has stopped reading");
});

test("gives up on a peer that grants credits without end", async () => {
  const credits = Buffer.concat(range(4096).map((message) => control(Control.CREDIT, { message })));
  const batch = (round: number) => {
    for (let at = 0; at < credits.length; at += credit.length) credits.writeUInt32LE(round, at + 16);
    return controls(credits);
  };
  expect(await flood(await setUp(), batch)).toBe("it broke the protocol: too many credits");
});

test("sends a message only on a credit, and keeps a spliced one's slot until it is acknowledged", async () => {
  const { plane, link, socket, flow } = await setUp();
  const [next, length] = [readRecords(socket), LENT.chunkBytes];
  const { heard, done } = startCopy(plane, noise(1, length), flow(1), LENT);
  await sleep(20);
  link.send(marker("nothing yet"));
  expect(await next()).toEqual(named("nothing yet"));
  socket.write(controls(control(Control.CREDIT, { ticket: 7, length })));
  expect(record(Kind.MESSAGE, { region: 7, offset: 1, length }, noise(1, length)).equals(await next())).toBe(true);
  expect(heard).toEqual(["started"]);
  socket.write(ACKNOWLEDGEMENT);
  expect(await done).toBeUndefined();
});

test.each(["comes late", "is declined"])(
  "the slot of an aborted receive is not reused until its message %s",
  async (how) => {
    // Each share has room for one slot.
    const { plane, socket, local, flow } = await setUp(40, "tcp", newPlane(1, 8 * 64));
    const [next, other] = [readRecords(socket), memory(40)];
    const aborted = startCopy(plane, flow(1), local);
    const ticket = (await next()).readUInt32LE(20);
    aborted.stop();
    expect((await aborted.done)?.cause).toBe("stopped");
    const second = startCopy(plane, flow(3), other);
    expect(await next()).toEqual(controls(control(Control.CANCEL, { ticket })));
    expect(second.heard).toEqual([]);

    socket.write(
      how === "comes late"
        ? recordWith(Kind.MESSAGE, noise(1, 40), ticket)
        : controls(control(Control.DECLINE, { ticket })),
    );
    socket.write(recordWith(Kind.MESSAGE, noise(2, 40), (await next()).readUInt32LE(20)));
    expect(await second.done).toBeUndefined();
    expect([holds(local, Buffer.alloc(40)), holds(other, noise(2, 40))]).toEqual([true, true]);
  },
);

test("a slot that was spliced to a link that then closed is never reused, as the kernel may yet send it", async () => {
  const { plane, link, socket } = await setUp();
  const length = LENT.chunkBytes;
  const { done } = startCopy(plane, noise(1, length), link.reach(spanOf(length)), LENT);
  await sleep(20);
  link.close("enough");
  expect([(await done)?.cause, link.closure!.fenced]).toEqual(["lost", false]);
  await startCopy(plane, noise(2, length), new Uint8Array(length), LENT).done;
  expect(record(Kind.WRITE, spanOf(length), noise(1, length)).equals(await readRecords(socket)())).toBe(true);
});

test("silence closes a link and fails what waits on it, but heartbeats keep an idle one", async () => {
  closeAfterTest(...idle);
  const reason = "it has been silent for 6 s";
  await Promise.all(silent.map(({ quiet }) => quiet));
  expect(shared.native.activity(idle[0].id).quiet).toBe(false);
  // A silent DPU may still have the host's memory mapped.
  expect(await Promise.all(silent.map(({ closed }) => closed))).toMatchObject([
    { reason, fenced: true },
    { reason, fenced: false },
  ]);
  expect(await silent[0].read).toMatchObject({ cause: "lost", message: reason });
  await Promise.all(silent.map(({ socket }) => once(socket.resume(), "close").catch(() => {})));
  expect(idle.map(({ closure }) => closure)).toEqual([undefined, undefined]);
});
