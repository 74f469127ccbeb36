// What the rdma link asks of one-sided calls, with its failures put in by hand: one rank, its agent and its engine.
import { expect, onTestFinished, test, vi } from "vitest";
import type { Channel } from "../../../../../clients/typescript/one-sided/channel.js";
import { Queue } from "../../../../../clients/typescript/one-sided/queue.js";
import { Memory } from "../../../../../core/engine/memory.js";
import { Transfers } from "../../../../../core/engine/transfers.js";
import { OneSidedGroup } from "../../../../../core/engine/one-sided/one-sided.js";
import { EnginePort } from "../../../../../core/groups/engine-port.js";
import { Link } from "../../../../../core/links/link.js";
import { Region } from "../../../../../core/memory/region.js";
import { Copy } from "../../../../../core/plane/copy.js";
import { Plane } from "../../../../../core/plane/plane.js";
import { layoutOf } from "../../../../../core/schedules/layout.js";
import { Origin } from "../../../../../core/sessions/one-sided/origin.js";
import { Segment } from "../../../../../core/sessions/segment.js";
import { ErrorCode, OneSided } from "../../../../../common/api.js";
import { OfframpError, fromFailure } from "../../../../../common/errors.js";

const BYTES = 20_000;
const THERE = { rank: 0, segment: 0 };
const tuning = { chunkBytes: 1024, window: 2 };
const plane = new Plane(2 ** 24, 1);
const engineOf = (locations: number[]) => ({ layout: layoutOf(locations), self: 0, count: locations.length });
const terms = { group: "g", plane, tuning, pace: { ...tuning, stripes: 1 } };
const failed = ({ message }) => expect.unreachable(message);

function cannotPin(): never {
  throw new OfframpError("RESOURCE_EXHAUSTED", "cannot pin");
}

/** As the data plane ends a copy whose staging cannot be pinned. */
function failCopies() {
  const spy = vi.spyOn(Copy.prototype as any, "run").mockImplementation(function (this: any) {
    this.abandon({ cause: "exhausted", message: "cannot pin", buffer: -1, peer: "" });
  });
  onTestFinished(() => spy.mockRestore());
  return spy;
}

/** Its segment 0 is in the pool, and `array` is its own memory. */
async function lone() {
  const [home, far] = Link.pair(plane);
  const [own, pooled] = [Region.createPrivate(BYTES), Region.createPrivate(BYTES)];
  const store = { open: async () => ({ region: pooled, created: true, close: () => pooled.release() }) };
  const peers: any = { ...terms, ...engineOf([0]) };
  const transfers = new Transfers(peers, { find: (origin, length) => engine.find(origin, length), failed });
  const engine = new OneSidedGroup(peers, transfers, store as any, new Set());
  engine.attach(0, far);
  far.handler = {
    frame: ({ body }: any) => engine.onTask(body.task),
    closed: ({ reason }) => expect.unreachable(reason),
  };
  onTestFinished(() => engine.end({ code: ErrorCode.ABORTED, message: "the test is over", ranks: [] }));

  const port = new EnginePort(home, undefined as any);
  const membership = { port, table: { id: "g" }, rank: 0, size: 1, terms: { user: "ann", timeoutMs: 5000 } };
  const segment = new Segment(own, () => {});
  const origin = new Origin(membership as any, { resolve: () => segment } as any);
  const ask = (op: object) =>
    new Promise<any>((resolve, reject) => {
      const checked = OneSided.fromPartial({ op: { $case: Object.keys(op)[0], ...op } as any }).op!;
      origin.handle(checked, ({ error, result }) => (error ? reject(fromFailure(error)) : resolve(result)));
    });
  await ask({ addSegment: { place: { $case: "dpu", dpu: { name: "kept" } } } });

  const share = () => ({ extent: { segment: 1, offset: 0, length: BYTES }, release() {} });
  const channel = { size: 1, calls: { checkMember() {} }, ask, share } as unknown as Channel;
  return { home, far, pooled, ask, array: own.view(0, BYTES).fill(1), queue: new Queue(channel, 0) };
}

test("a pool's pages are staged, and never given to a link to pin", async () => {
  const { home, far, pooled, array, queue } = await lone();
  const spies = [home, far].map((link) => vi.spyOn(link, "grant"));
  queue.write(array, THERE);
  await queue.wait();
  queue.read(array.fill(0), THERE);
  await queue.wait();
  expect(array.includes(0)).toBe(false);
  const regions = spies.flatMap(({ mock }) => mock.calls.map(([{ region }]) => region));
  expect([regions.length > 0, regions.includes(pooled)]).toEqual([true, false]);
});

test.each(["host", "engine"])("a write that its %s cannot pin holds back the notification behind it", async (who) => {
  const { home, ask, array, queue } = await lone();
  const failing = who === "host" ? vi.spyOn(home, "grant").mockImplementation(cannotPin) : failCopies();
  queue.write(array, THERE);
  queue.notify(0, { segment: 0, id: 0 });
  await expect(queue.wait()).rejects.toMatchObject({ code: "RESOURCE_EXHAUSTED", message: "cannot pin" });
  expect([queue.size, (await ask({ resetNotification: {} })).value]).toEqual([0, 0]);

  failing.mockRestore();
  queue.write(array, THERE, { notify: { id: 0 } });
  await queue.wait();
  expect((await ask({ resetNotification: {} })).value).toBe(1);
});

test("a read that its host cannot pin sets no notification", async () => {
  const { home, ask, array, queue } = await lone();
  vi.spyOn(home, "grant").mockImplementation(cannotPin);
  queue.read(array, THERE, { notify: { segment: 0, id: 0 } });
  await expect(queue.wait()).rejects.toMatchObject({ code: "RESOURCE_EXHAUSTED" });
  expect([queue.size, (await ask({ resetNotification: {} })).value]).toEqual([0, 0]);
});

test("a pull that cannot pin fails alone", () => {
  failCopies();
  const peers: any = { ...terms, ...engineOf([0, 1]), flowWith: () => ({ peer: "other" }), send: vi.fn() };
  const finished = vi.fn();
  const part = { from: { rank: 1, offset: 0 }, into: new Memory(new Uint8Array(8)) };
  new Transfers(peers, { find: cannotPin, failed }).run("lane", [part], finished);
  expect(finished.mock.calls).toMatchObject([[{ code: ErrorCode.RESOURCE_EXHAUSTED }]]);
});

test("an atomic that changes nothing stores nothing", async () => {
  const { ask } = await lone();
  await ask({ addSegment: { segment: 1, place: { $case: "memory", memory: { length: 8 } } } });
  const copies = vi.spyOn(Copy.prototype, "start");
  onTestFinished(() => copies.mockRestore());
  const zero = new Uint8Array(8);
  await ask({ atomic: { segment: 1, operand: zero } });
  await ask({ atomic: { segment: 1, operand: zero, expected: zero } });
  expect(copies.mock.contexts.map(({ to }: any) => to instanceof Uint8Array)).toEqual([true, true]);
});
