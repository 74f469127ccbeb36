// The fence of a call that has a second stripe, whose host reads that stripe's branch only when the test lets it.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { BranchDialler, BranchListener } from "../../../../core/links/stripe-connections.js";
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

async function trunk() {
  const [dpu, host] = await linkPair("tcp", ...planes);
  closeAfterTest(dpu, host);
  const branchOf = async ({ plane, id } = host) => {
    const [fd, socket] = await connection();
    onTestFinished(() => void socket.destroy());
    plane.driven.attach(id, 1, fd, false, plane === host.plane);
    return socket;
  };
  return { dpu, host, branchOf, closed: { dpu: listen(dpu).closed, host: listen(host).closed } };
}

/** Sevens are copied to the host. Stripe 0 has stored the first half, and stripe 1's first write is held up. */
async function writtenButUnread() {
  const links = await trunk();
  const { dpu, host, branchOf } = links;
  const [socket, target] = [await branchOf(dpu), memory(BYTES)];
  const copy = startCopy(dpu.plane, Buffer.alloc(BYTES, 7), dpu.reach(host.grant(target)), {
    chunkBytes: CHUNK,
    window: 1,
    stripes: 2,
  });
  const write = await readRecords(socket)();
  const stored = () => viewOf(target).lastIndexOf(7) + 1;
  await vi.waitUntil(() => stored() === BYTES / 2, PATIENCE);
  const letThrough = async () => {
    const onward = await branchOf(host);
    onward.write(write);
    socket.pipe(onward).pipe(socket);
  };
  return { ...links, copy, socket, stored, letThrough };
}

test.each(["finishes", "is stopped"])(
  "a copy that %s is done only once the host has every branch's writes",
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

test("a branch that is given up while writes may yet land closes its link, before the copy is done", async () => {
  const { dpu, copy, socket } = await writtenButUnread();
  socket.write(recordWith(Kind.FRAME, Buffer.alloc(0)));
  expect((await copy.done)?.cause).toBe("lost");
  expect(dpu.closure).toMatchObject({ reason: "it broke the protocol: a frame on a branch", fenced: false });
});

test("a branch that the host hangs up fails its copy, and leaves the link", async () => {
  const { dpu, copy, socket } = await writtenButUnread();
  socket.destroy();
  expect(await copy.done).toMatchObject({ cause: "lost", message: "it closed the connection" });
  expect(dpu.closure).toBeUndefined();
});

test("a trunk closes its branches before it reports its own closing, even in the middle of a write", async () => {
  const { dpu, host, branchOf, closed } = await trunk();
  const [socket, target] = [await branchOf(host), memory(2)];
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
  ["a frame asked for stripe 0 of 64", "host", { $case: "branch", branch: { stripe: 0 } }],
  ["a frame asked for stripe 64 of 64", "host", { $case: "branch", branch: { stripe: 64 } }],
  ["a branch was offered unasked", "dpu", { $case: "branchOffer", branchOffer: { stripe: 1 } }],
] as const)("a trunk closes when %s", async (what, end, body) => {
  const { dpu, host, closed } = await trunk();
  dpu.brancher = new BranchDialler(dpu, "127.0.0.1");
  host.brancher = new BranchListener(host, { admissions: new Admissions(host.plane), dataPort: 0 }, true);
  (end === "host" ? dpu : host).send(Frame.fromPartial({ body }));
  expect((await closed[end]).reason).toBe(`it broke the protocol: ${what}`);
});
