// Messages between engines: a credit by SEND, and then the payload by WRITE_WITH_IMM.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { viewOf } from "../../../../../dist/core/memory/region.js";
import { PACE, leavesNothing, memory, pair, receive, send, twoPlanes } from "./ends.js";
import { MiB, assertSame, bytesOverTcp, eventually, objectsOf, range, withMemlock } from "./support.js";
import { ACCESS, tracing } from "./trace.js";

async function pass([near, far], length, label, pace) {
  const [bytes, into] = [randomBytes(length), memory(length)];
  const halves = [receive(far, into, label, pace), send(near, memory(length, bytes), label, pace)];
  assert.deepEqual(await Promise.all(halves), ["done", "done"]);
  assertSame(viewOf(into), bytes);
}

export async function stripedMessages() {
  const ends = await pair();
  const pace = { chunkBytes: 1024, window: 8, stripes: 3 };
  await pass(ends, 6 * 1024, { flow: 0 }, pace);
  assert.equal(objectsOf(process.pid, "qp").length, 6);
  // More on each stripe than its queue has receives. Their credits alone are 38 KB.
  const before = bytesOverTcp();
  await Promise.all([ends, ends.toReversed()].map((way) => pass(way, 400 * 1024 + 1, { flow: 1 }, pace)));
  assert.ok(bytesOverTcp() - before < 20_000, `${bytesOverTcp() - before} bytes went over TCP`);
  await leavesNothing();
}

export async function abortedSlots() {
  const ends = await pair();
  const [near, far] = ends;
  await pass(ends, 10, { flow: 0 });
  const into = memory(10);
  const abandoned = receive(far, into, { flow: 1 });
  await eventually(() => assert.ok(near.plane.native.activity(near.id).busy));

  // The sender has the credit, and may yet use it. So the slot stays taken until it says that it will not.
  near.plane.watch.want(0);
  abandoned.copy.stop();
  assert.equal(await abandoned, "stopped");
  assert.equal(far.plane.runs.size, 1);
  near.plane.watch.want(1);
  await eventually(() => assert.equal(far.plane.runs.size, 0));
  await pass(ends, 10, { flow: 2 });
  assertSame(viewOf(into), Buffer.alloc(10));
  await leavesNothing();
}

export async function keysCoverOneSlot() {
  // Staging is so small that groups soon have to share a slab's two slots.
  const ends = await pair({ planes: twoPlanes(8 * MiB) });
  const pace = { ...PACE, chunkBytes: MiB };
  const keys = () => objectsOf(process.pid, "mr").flatMap(({ mrlen, mrn }) => (mrlen === MiB ? mrn : []));
  await tracing("pin", async (pins) => {
    const seen = [];
    for (const [flow, group] of [1, 1, 2, 1, 3].entries()) {
      await pass(ends, 100, { group, flow }, pace);
      seen.push(keys());
    }
    const [[first], again, [, second], both, last] = seen;
    assert.deepEqual([again, both], [[first], [first, second]]);
    // The key of group 2 died before group 3 got its slot.
    assert.deepEqual([last.length, last.includes(first), last.includes(second)], [2, true, false]);
    const accessTo = (bytes) => new Set(pins().flatMap(({ length, access }) => (length === bytes ? access : [])));
    assert.deepEqual(accessTo(MiB), new Set([1 | ACCESS.relaxed | ACCESS.remoteWrite]));
    assert.deepEqual(accessTo(2 * MiB), new Set([1 | ACCESS.relaxed]));
  });
  await leavesNothing();
}

export async function unpinnedSecondary() {
  const ends = await pair();
  const pace = { chunkBytes: 1024, window: 2, stripes: 2 };
  // Pins all that stripe 0 needs.
  await pass(ends, 2048, { flow: 0 }, pace);
  await withMemlock(process.pid, 65536, async () => {
    const halves = [send, receive].map((half, end) => half(ends[end], memory(4096), { flow: 1 }, pace));
    assert.deepEqual(await Promise.all(halves), ["exhausted", "exhausted"]);
    for (const { fault } of halves) assert.match(fault.message, /10.9.0.1 cannot pin .* memlock limit is 64 KiB/);
  });
  await pass(ends, 4096, { flow: 2 }, pace);
  await leavesNothing();
}

export async function wrongCredit() {
  const [[near, far], bystanders] = [await pair(), await pair()];
  const outcomes = range(2).map((end) => [send, receive][end]([near, far][end], memory(10 + end), { flow: 0 }));
  assert.equal((await near.ended).reason, "it broke the protocol: a credit of 11 bytes for 10");
  assert.deepEqual(await Promise.all(outcomes), ["lost", "lost"]);
  await pass(bystanders, 10, { flow: 0 });
  await leavesNothing();
}
