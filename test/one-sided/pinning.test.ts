// What the rdma link asks of one-sided calls, with its failures put in by hand: one rank, its agent and its engine.
import { expect, onTestFinished, test, vi } from "vitest";
import type { Channel } from "../../clients/typescript/one-sided/channel.js";
import { Queue } from "../../clients/typescript/one-sided/queue.js";
import { Memory } from "../../core/engine/one-sided/memory.js";
import { Mover } from "../../core/engine/one-sided/mover.js";
import { OneSidedGroup } from "../../core/engine/one-sided/one-sided.js";
import { EnginePort } from "../../core/groups/engine-port.js";
import { LocalLink } from "../../core/links/local-link.js";
import { Region } from "../../core/memory/region.js";
import { layoutOf } from "../../core/schedules/layout.js";
import { Origin } from "../../core/sessions/one-sided/origin.js";
import { Segment } from "../../core/sessions/segment.js";
import { ErrorCode, OneSided } from "../../proto/api.js";
import { OfframpError, fromFailure } from "../../proto/errors.js";

const BYTES = 20_000;
const THERE = { rank: 0, segment: 0 };
const tuning = { chunkBytes: 1024, window: 2 };

function cannotPin(): never {
  throw new OfframpError("RESOURCE_EXHAUSTED", "cannot pin");
}

/** Its segment 0 is in the pool, and `array` is its own memory. */
async function lone() {
  const [home, far] = LocalLink.pair();
  const [own, pooled] = [Region.createPrivate(BYTES), Region.createPrivate(BYTES)];
  const store = { open: async () => ({ region: pooled, created: true, close: () => pooled.release() }) };
  const peers = { group: "g", layout: layoutOf([0]), self: 0, count: 1, tuning };
  const engine = new OneSidedGroup(peers as any, store as any, new Set(), (error) => expect.unreachable(`${error}`));
  engine.attach(0, far);
  far.handler = { frame: ({ body }: any) => engine.onTask(body.task), closed() {} };
  onTestFinished(() => engine.close({ code: ErrorCode.ABORTED, message: "the test is over", ranks: [] }));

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
  const { far, pooled, array, queue } = await lone();
  const spies = (["read", "write", "grant"] as const).map((method) => vi.spyOn(far, method));
  queue.write(array, THERE);
  await queue.wait();
  queue.read(array.fill(0), THERE);
  await queue.wait();
  expect(array.includes(0)).toBe(false);
  const regions = spies.flatMap(({ mock }) => mock.calls.map(([{ region }]) => region));
  expect([regions.length > 0, regions.includes(pooled)]).toEqual([true, false]);
});

test.each(["host", "engine"])("a write that its %s cannot pin holds back the notification behind it", async (who) => {
  const { home, far, ask, array, queue } = await lone();
  const failing = (who === "host" ? vi.spyOn(home, "grant") : vi.spyOn(far, "read")).mockImplementation(cannotPin);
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

test("a pull that cannot pin fails alone, also on a link that has only just come up", () => {
  const waiting: ((link: object) => void)[] = [];
  const peer = () => ({ whenSettled: (then: (link: object) => void) => waiting.push(then) });
  const mover = new Mover({ layout: layoutOf([0, 1]), self: 0, tuning, peer } as any, cannotPin, cannotPin);
  const finished = vi.fn();
  mover.run("lane", [{ from: { rank: 1, offset: 0 }, into: Memory.holding(new Uint8Array(8)) }], finished);
  for (const then of waiting) then({ grant: cannotPin });
  expect(finished.mock.calls).toMatchObject([[{ code: ErrorCode.RESOURCE_EXHAUSTED }]]);
});

test("an atomic that changes nothing stores nothing", async () => {
  const { far, ask } = await lone();
  await ask({ addSegment: { segment: 1, place: { $case: "memory", memory: { length: 8 } } } });
  const write = vi.spyOn(far, "write");
  const zero = new Uint8Array(8);
  await ask({ atomic: { segment: 1, operand: zero } });
  await ask({ atomic: { segment: 1, operand: zero, expected: zero } });
  expect(write).not.toHaveBeenCalled();
});
