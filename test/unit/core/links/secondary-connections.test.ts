// The fence of a call that has a second stripe, whose host reads that stripe's secondary only when the test lets it.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { SecondaryDialler, SecondaryListener } from "../../../../core/links/secondary-connections.js";
import { Admissions } from "../../../../core/links/admission.js";
import { viewOf } from "../../../../core/memory/region.js";
import { Frame } from "../../../../common/agents/internal.js";
import {
  closeAfterTest,
  connection,
  holds,
  Kind,
  linkPair,
  listen,
  memory,
  newPlane,
  PATIENCE,
  readRecords,
  record,
  recordWith,
  startCopy,
} from "./support.js";

const CHUNK = 64;
const BYTES = 4 * CHUNK;
const planes = [newPlane(2), newPlane()] as const;

async function primary() {
  const [dpu, host] = await linkPair("tcp", ...planes);
  closeAfterTest(dpu, host);
  const secondaryOf = async ({ plane, id } = host) => {
    const [fd, socket] = await connection();
    onTestFinished(() => void socket.destroy());
    plane.driven.attach(id, 1, fd, false, plane === host.plane);
    return socket;
  };
  return { dpu, host, secondaryOf, closed: { dpu: listen(dpu).closed, host: listen(host).closed } };
}

/** Sevens are copied to the host. Stripe 0 has stored the first half, and stripe 1's first write is held up. */
async function writtenButUnread() {
  const links = await primary();
  const { dpu, host, secondaryOf } = links;
  const [socket, target] = [await secondaryOf(dpu), memory(BYTES)];
  const copy = startCopy(dpu.plane, Buffer.alloc(BYTES, 7), dpu.reach(host.grant(target)), {
    chunkBytes: CHUNK,
    window: 1,
    stripes: 2,
  });
  const write = await readRecords(socket)();
  const stored = () => viewOf(target).lastIndexOf(7) + 1;
  await vi.waitUntil(() => stored() === BYTES / 2, PATIENCE);
  const letThrough = async () => {
    const onward = await secondaryOf(host);
    onward.write(write);
    socket.pipe(onward).pipe(socket);
  };
  return { ...links, copy, socket, stored, letThrough };
}

test.each(["finishes", "is stopped"])(
  "a copy that %s is done only once the host has every secondary's writes",
  async (how) => {
    const { copy, stored, letThrough } = await writtenButUnread();
    if (how === "is stopped") copy.stop();
    await sleep(100);
    expect(copy.heard).toEqual(["started"]);
    await letThrough();
    const fault = await copy.done;
    expect([fault?.cause, stored()]).toEqual(how === "finishes" ? [undefined, BYTES] : ["stopped", BYTES - CHUNK]);
  },
);

test("a secondary that is given up while writes may yet land closes its link, before the copy is done", async () => {
  const { dpu, copy, socket } = await writtenButUnread();
  socket.write(recordWith(Kind.FRAME, Buffer.alloc(0)));
  expect((await copy.done)?.cause).toBe("lost");
  expect(dpu.closure).toMatchObject({
    reason: "it broke the protocol: a frame on a secondary connection",
    fenced: false,
  });
});

test("a secondary that the host hangs up fails its copy, and leaves the link", async () => {
  const { dpu, copy, socket } = await writtenButUnread();
  socket.destroy();
  expect(await copy.done).toMatchObject({ cause: "lost", message: "it closed the connection" });
  expect(dpu.closure).toBeUndefined();
});

test("a primary closes its secondaries before it reports its own closing, even in the middle of a write", async () => {
  const { dpu, host, secondaryOf, closed } = await primary();
  const [socket, target] = [await secondaryOf(host), memory(2)];
  const hungUp = new Promise((resolve) => socket.resume().once("close", resolve));
  socket.write(record(Kind.WRITE, host.grant(target), Buffer.of(7)));
  await vi.waitUntil(() => holds(target, Buffer.of(7, 0)), PATIENCE);
  dpu.close("the test says so");
  expect((await closed.host).fenced).toBe(true);
  socket.write(Buffer.of(7));
  await hungUp;
  expect([...viewOf(target)]).toEqual([7, 0]);
});

test.each([
  ["a frame asked for stripe 0 of 64", "host", { $case: "secondaryRequest", secondaryRequest: { stripe: 0 } }],
  ["a frame asked for stripe 64 of 64", "host", { $case: "secondaryRequest", secondaryRequest: { stripe: 64 } }],
  ["a secondary was offered unasked", "dpu", { $case: "secondaryOffer", secondaryOffer: { stripe: 1 } }],
] as const)("a primary closes when %s", async (what, end, body) => {
  const { dpu, host, closed } = await primary();
  dpu.secondaries = new SecondaryDialler(dpu, "127.0.0.1");
  host.secondaries = new SecondaryListener(host, { admissions: new Admissions(host.plane), dataPort: 0 }, true);
  (end === "host" ? dpu : host).send(Frame.fromPartial({ body }));
  expect((await closed[end]).reason).toBe(`it broke the protocol: ${what}`);
});
