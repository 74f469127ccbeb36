// Copies within a plane and between two, whose threads dial real secondaries.
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { Admissions } from "../../../../core/links/admission.js";
import { takeDescriptor } from "../../../../core/native/system.js";
import { SecondaryDialler, SecondaryListener } from "../../../../core/links/secondary-connections.js";
import { Link } from "../../../../core/links/link.js";
import { viewOf } from "../../../../core/memory/region.js";
import { Copy, copy, sliceOf, type Bytes } from "../../../../core/plane/copy.js";
import type { Plane } from "../../../../core/plane/plane.js";
import { range } from "../../../support/cluster.js";
import {
  closeAfterTest,
  flowsOver,
  holds,
  linkPair,
  memory,
  newPlane,
  noise,
  PATIENCE,
  startCopy,
} from "../links/support.js";

const THREADS = 3;
const ROOM = 600_000;
const roomy = [newPlane(THREADS), newPlane(THREADS)] as const;
/** Each share has room for one slot of 64 bytes. */
const tight = [newPlane(1, 8 * 64), newPlane(1, 8 * 64)] as const;

/** With `served`, the far plane is a host's, and else an engine's. */
async function joined(planes: readonly [Plane, Plane], served = false) {
  const [near, far] = await linkPair("tcp", ...planes);
  const admissions = new Admissions(far.plane);
  const server = createServer((socket) => admissions.accept(takeDescriptor(socket))).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  closeAfterTest(near, far);
  near.secondaries = new SecondaryDialler(near, "127.0.0.1");
  far.secondaries = new SecondaryListener(
    far,
    { admissions, dataPort: (server.address() as AddressInfo).port },
    served,
  );
  return { near, far, server, flows: [flowsOver(near), flowsOver(far)] };
}

const released = (planes: readonly Plane[]) =>
  vi.waitFor(() => expect(planes.map(({ runs }) => runs.size)).toEqual(planes.map(() => 0)), PATIENCE);

/** Up to nine chunks, most often on a boundary or beside it. The larger chunks are spliced. */
const shapes = fc
  .record({
    chunkBytes: fc.constantFrom(64, 4096, 65_536),
    window: fc.constantFrom(1, 2, 32),
    stripes: fc.integer({ min: 1, max: THREADS }),
    chunks: fc.nat(9),
    more: fc.constantFrom(-1, 0, 1, 37),
    start: fc.nat(100),
  })
  .map(({ chunks, more, start, ...pace }) => ({ pace, start, length: Math.max(1, chunks * pace.chunkBytes + more) }));

const SOURCE = noise(1, ROOM);

function expectedAt(start: number, length: number) {
  const expected = Buffer.alloc(ROOM);
  SOURCE.copy(expected, start, 0, length);
  return expected;
}

test("a copy between any two sorts of buffer moves its bytes and no others, at any pace", async () => {
  const { near, far } = await joined(roomy, true);
  const [source, target] = [memory(ROOM, 1), memory(ROOM)];
  const sorts = fc.constantFrom("bytes", "mapped", "remote");
  const as = (sort: string, span = source): Bytes =>
    sort === "bytes" ? viewOf(span) : sort === "mapped" ? span : near.reach(far.grant(span));
  const property = fc.asyncProperty(sorts, sorts, shapes, async (from, to, { pace, start, length }) => {
    viewOf(target).fill(0);
    const { heard, done } = startCopy(
      near.plane,
      sliceOf(as(from), 0, length),
      sliceOf(as(to, target), start, length),
      pace,
    );
    await done;
    expect([heard, holds(target, expectedAt(start, length))]).toEqual([["started", "done"], true]);
  });
  await fc.assert(property, { seed: 1, numRuns: 80 });
  await released(roomy);
});

test("copies between engines arrive whole, either way, whichever half starts first", async () => {
  const { flows } = await joined(roomy);
  const target = memory(ROOM);
  let flow = 0;
  const property = fc.asyncProperty(
    fc.nat(1),
    fc.boolean(),
    shapes,
    async (sender, sendsFirst, { pace, start, length }) => {
      viewOf(target).fill(0);
      flow++;
      const halves = [
        () => startCopy(roomy[1 - sender], flows[1 - sender](flow), sliceOf(target, start, length), pace).done,
        () => startCopy(roomy[sender], SOURCE.subarray(0, length), flows[sender](flow), pace).done,
      ];
      if (sendsFirst) halves.reverse();
      expect(await Promise.all(halves.map((half) => half()))).toEqual([undefined, undefined]);
      expect(holds(target, expectedAt(start, length))).toBe(true);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 80 });
  await released(roomy);
});

test("halves that are stopped at any moment are done once, store nothing later, and give their staging back", async () => {
  const { near, flows } = await joined(roomy);
  const target = memory(ROOM);
  let flow = 0;
  const property = fc.asyncProperty(fc.nat(1), fc.nat(8), shapes, async (first, turns, { pace, length }) => {
    viewOf(target).fill(0);
    const halves = [
      startCopy(roomy[0], flows[0](++flow), sliceOf(target, 0, length), pace),
      startCopy(roomy[1], SOURCE.subarray(0, length), flows[1](flow), pace),
    ];
    const whenDone = halves[0].done.then(() => Buffer.from(viewOf(target)));
    for (const half of [halves[first], halves[1 - first]]) {
      for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
      half.stop();
    }
    await released(roomy);
    for (const { heard } of halves) expect(heard.join()).toMatch(/^started,(done|stopped)$/);
    expect(holds(target, halves[0].heard[1] === "done" ? expectedAt(0, length) : await whenDone)).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
  expect(near.closure).toBeUndefined();
});

test("engines whose sends hold all that they may can still receive, and copy for themselves", async () => {
  const { flows } = await joined(tight);
  const sends = tight.map((plane, at) => range(2).map((flow) => startCopy(plane, noise(at, 1000), flows[at](flow))));
  expect(sends.flat().map(({ heard }) => heard)).toEqual([["started"], [], ["started"], []]);
  expect(await startCopy(tight[0], noise(1, 1000), new Uint8Array(1000)).done).toBeUndefined();

  const receives = tight.flatMap((plane, at) =>
    range(2).map(async (flow) => {
      const into = Buffer.alloc(1000);
      await startCopy(plane, flows[at](flow), into).done;
      return into.equals(noise(1 - at, 1000));
    }),
  );
  expect(await Promise.all(receives)).toEqual([true, true, true, true]);
  await released(tight);
});

test("a copy that is stopped while it waits for staging never starts, and gives up its place", async () => {
  const [plane] = tight;
  const giveBack = plane.shares.local.take(64, () => {});
  const targets = [Buffer.alloc(10), Buffer.alloc(10)];
  const [stopped, next] = targets.map((target) => startCopy(plane, noise(1, 10), target));
  stopped.stop();
  stopped.stop();
  expect([stopped.heard, next.heard]).toEqual([["stopped"], []]);
  giveBack();
  await next.done;
  expect([stopped.heard, ...targets]).toEqual([["stopped"], Buffer.alloc(10), noise(1, 10)]);
});

test("a stopped copy does not start when its end makes room for it", async () => {
  const [plane] = tight;
  const giveBack = plane.shares.local.take(32, () => {});
  const ahead = startCopy(plane, noise(1, 10), Buffer.alloc(10), { chunkBytes: 64 });
  const [into, started] = [Buffer.alloc(10), vi.fn()];
  const pace = { chunkBytes: 32, window: 1, stripes: 1 };
  const behind = new Copy(plane, noise(1, 10), into, pace, { started, done: () => ahead.stop() });
  behind.start();
  behind.stop();
  giveBack();
  await startCopy(plane, noise(1, 10), Buffer.alloc(10)).done;
  expect([ahead.heard, started.mock.calls, into]).toEqual([["stopped"], [], Buffer.alloc(10)]);
});

test("a copy keeps the pages of a region that is released, until it is done", async () => {
  const [plane] = tight;
  const giveBack = plane.shares.local.take(64, () => {});
  const [source, into] = [memory(1000, 1), Buffer.alloc(1000)];
  const [{ done }, view] = [startCopy(plane, source, into), viewOf(source)];
  source.region.release();
  giveBack();
  expect(await done).toBeUndefined();
  expect([into, view.length]).toEqual([noise(1, 1000), 0]);
});

test("a copy that cannot run says why, changes nothing and holds nothing", async () => {
  const [plane] = tight;
  const [near, far] = Link.pair(plane);
  const [source, into] = [memory(1000, 1), Buffer.alloc(1001)];
  const remote = near.reach(far.grant(source));
  const failureOf = (from: Bytes, length: number) => copy(plane, from, into.subarray(0, length));
  expect(await failureOf(source, 999)).toMatchObject({ cause: "fault", message: expect.stringContaining("too short") });
  expect(await failureOf({ ...source, length: 1001 }, 1001)).toMatchObject({
    cause: "fault",
    message: "a span lies outside its mapping",
  });
  expect(await failureOf({ ...remote, length: 1001 }, 1001)).toMatchObject({ cause: "refused", buffer: 0 });
  near.close("enough");
  expect(await failureOf(remote, 1000)).toMatchObject({ cause: "lost", message: "enough" });
  expect(into).toEqual(Buffer.alloc(1001));
  expect(await failureOf(source, 1000)).toBeUndefined();
});

test("a copy fails if a thread's secondary cannot be dialled", async () => {
  const { near, far, server } = await joined(roomy, true);
  await new Promise((closed) => server.close(closed));
  const { done } = startCopy(near.plane, noise(1, 1000), near.reach(far.grant(memory(1000))), { stripes: 2 });
  expect(await done).toMatchObject({ cause: "lost", buffer: 1, message: expect.stringMatching(/refused/i) });
  expect(near.closure).toBeUndefined();
});
