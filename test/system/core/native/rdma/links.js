// Reads, writes and the fence of an rdma link.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { viewOf } from "../../../../../dist/core/memory/region.js";
import { IP, PACE, leavesNothing, memory, pair, read, receive, send, write } from "./ends.js";
import { MiB, assertSame, eventually, objectsOf, range, withMemlock } from "./support.js";
import { ACCESS, tracing } from "./trace.js";

/** The last listens on every address, and so sees IPv4 as IPv6. */
export async function writesAreFlushed() {
  for (const where of [{ ip: IP }, { ip: "fd09::1" }, { ip: IP, listenOn: "::" }]) {
    await tracing("copy", async (copies) => {
      const [near, far] = await pair(where);
      for (const [index, length] of [2, 4098, where.listenOn ? 17 : 100_000].entries()) {
        const [bytes, target] = [randomBytes(length), memory(length)];
        assert.equal(await write(near, memory(length, bytes), far.grant(target)), "done");
        assertSame(viewOf(target), bytes);
        // One for each copy, however many writes it took.
        assert.equal(copies().filter((copy) => copy.length === 1 && copy.outward).length, index + 1);
      }
    });
    await leavesNothing();
  }
}

export async function manyReads() {
  const [near, far] = await pair();
  const bytes = randomBytes(900);
  const [source, into] = [memory(900, bytes), memory(900)];
  const pieces = range(300).map((at) => ({ offset: 3 * at, length: 3 }));
  const pace = { ...PACE, chunkBytes: 4096 };
  const reads = pieces.map((piece) => read(near, { ...into, ...piece }, far.grant({ ...source, ...piece }), pace));
  assert.deepEqual(new Set(await Promise.all(reads)), new Set(["done"]));
  assertSame(viewOf(into), bytes);
  // The region, a slab, and each end's control buffers, however many transfers there were.
  assert.equal(objectsOf(process.pid, "mr").length, 4);
  await leavesNothing();
}

export async function staleKeys() {
  const ends = await pair();
  const [, strangersPeer] = await pair();
  for (const [near, far] of [ends, ends.toReversed()]) {
    const [old, fresh] = [randomBytes(100), randomBytes(100)];
    const [target, other, local] = [memory(100, old), memory(100, old), memory(100, fresh)];
    const stale = far.grant(target);
    assert.equal(await read(near, memory(100), stale), "done");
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
      for (const move of [write, read]) assert.equal(await move(near, local, remote), "refused");
    }
    for (const span of [target, other]) assertSame(viewOf(span), old);
    assertSame(viewOf(local), fresh);
    assert.equal(await write(near, local, live), "done");
    assertSame(viewOf(other), fresh);
  }
  await leavesNothing();
}

/** Both ends write and send at once, and some of the regions die under them. */
export async function refusalsHarmNobodyElse() {
  const ends = await pair();
  const bytes = randomBytes(20_000);
  const source = memory(bytes.length, bytes);
  // A connection must be made within its deadline, and an emulated machine is slow to set up all of those below.
  assert.equal(await write(ends[0], source, ends[1].grant(memory(bytes.length))), "done");
  const pace = { ...PACE, chunkBytes: 4096, window: 2 };
  const moveMany = async ([near, far], every) => {
    const doomed = (index) => index % every === 2;
    const [targets, inboxes] = [30, 3].map((count) => range(count).map(() => memory(bytes.length)));
    const messages = inboxes.flatMap((inbox, flow) => [
      receive(far, inbox, { flow }, pace),
      send(near, source, { flow }, pace),
    ]);
    const remotes = targets.map((target) => far.grant(target));
    targets.forEach(({ region }, index) => doomed(index) && region.release());
    const writes = remotes.map((remote) => Promise.all([write(near, source, remote), write(near, source, remote)]));
    assert.deepEqual(
      await Promise.all(writes),
      range(30).map((index) => Array(2).fill(doomed(index) ? "refused" : "done")),
    );
    assert.deepEqual(await Promise.all(messages), Array(6).fill("done"));
    for (const span of [...targets.filter((_, index) => !doomed(index)), ...inboxes]) assertSame(viewOf(span), bytes);
  };
  await Promise.all([moveMany(ends, 5), moveMany(ends.toReversed(), 7)]);
  assert.deepEqual([ends[0].closure, ends[1].closure], [undefined, undefined]);
  await leavesNothing();
}

export async function closingFences() {
  const [near, far] = await pair();
  const [source, target] = [memory(MiB, Buffer.alloc(MiB, 1)), memory(MiB)];
  const remote = far.grant(target);
  const writes = range(20).map(() => write(near, source, remote));
  await eventually(() => assert.equal(viewOf(target)[0], 1), 1);
  far.close("enough");
  viewOf(target).fill(0);
  const orderly = { fenced: true, exhausted: false, hungUp: false, badAddress: false };
  assert.deepEqual(far.closure, { ...orderly, reason: "enough" });
  assert.deepEqual(await near.ended, { ...orderly, reason: "the other side says: enough" });
  assert.equal((await Promise.all(writes)).at(-1), "lost");
  await sleep(200);
  assertSame(viewOf(target), Buffer.alloc(MiB));
  await leavesNothing();
}

export async function stripesShareGrants() {
  const bytes = randomBytes(6 * PACE.chunkBytes + 5);
  const [source, into, back] = [memory(bytes.length, bytes), memory(bytes.length), memory(bytes.length)];
  const pace = { ...PACE, stripes: 3 };
  const [, far] = await tracing("cq", async (queues) => {
    const [near, far] = await pair();
    assert.equal(await read(near, into, far.grant(source), pace), "done");
    assert.equal(await write(near, into, far.grant(back), pace), "done");
    // Three at each end, each made by its own thread. The two ends share a main thread here.
    assert.equal(new Set(queues().map(({ thread }) => thread)).size, 5);
    // The device has a vector for each of the two processors.
    const vectors = queues().map(({ vector }) => vector);
    assert.deepEqual(vectors.sort(), [0, 0, 0, 1, 1, 1]);
    return [near, far];
  });
  assertSame(viewOf(back), bytes);
  far.close("enough");
  await eventually(() => assert.deepEqual(objectsOf(process.pid, "qp"), []));
  await leavesNothing();
}

export async function largePinsAreOffTheLoop() {
  const [near, far] = await pair();
  const span = memory(17 * MiB);
  const { region } = span;
  const threadsOf = (events) => events().flatMap(({ thread, length }) => (length === span.length ? thread : []));
  assert.ok(far.isSlowToGrant(region));

  await withMemlock(process.pid, MiB, () => far.prepare(region));
  assert.throws(() => far.grant(span), { code: "RESOURCE_EXHAUSTED", message: /cannot pin 17 MiB.* is 1 MiB/ });

  await tracing("pin", async (pins) => {
    await far.prepare(region);
    const end = { ...span, offset: span.length - 2, length: 2 };
    assert.equal(await write(near, memory(2, [1, 2]), far.grant(end)), "done");
    assert.deepEqual([...viewOf(end)], [1, 2]);
    assert.equal(threadsOf(pins).length, 1);
    assert.notEqual(threadsOf(pins)[0], process.pid);
    const { remoteRead, remoteWrite, relaxed } = ACCESS;
    const { access } = pins().find(({ length }) => length === span.length);
    assert.equal(access, 1 | remoteRead | remoteWrite | relaxed);
  });
  await tracing("unpin", async (unpins) => {
    region.release();
    await eventually(() => assert.equal(threadsOf(unpins).length, 1));
    assert.notEqual(threadsOf(unpins)[0], process.pid);
  });

  // A pin that ends after its region, or its link, is undone.
  const [released, orphaned] = [memory(2 * MiB).region, memory(2 * MiB).region];
  const pinned = objectsOf(process.pid, "mr").length;
  await Promise.all([far.prepare(released), released.release()]);
  assert.equal(objectsOf(process.pid, "mr").length, pinned);
  await Promise.all([far.prepare(orphaned), far.close("enough")]);
  await leavesNothing();
}
