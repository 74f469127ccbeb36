import { describe, expect, test } from "vitest";
import { Creations } from "../../../../../core/engine/one-sided/creations.js";
import { tlsOf } from "../collectives/support.js";
import { RawStream, joinOf, localChannel } from "../../api/raw.js";
import { joinWithProcess, saying } from "../../groups/failures/support.js";
import { clientOf, failureOf, joinAll, range, uniqueName, useLab } from "../../../../support/cluster.js";
import { SMALL_CHUNKS, contentsOf, createAll, joinMixed, noise, reachEngine, stopDpu, thrownBy } from "./support.js";

const CALLS = 256;
const lab = useLab({ nodes: 2, config: { ...SMALL_CHUNKS, limits: { memory_bytes: 2 ** 28, calls: CALLS } } });
/** Thousands of chunks, far more than a transfer has in flight. */
const LONG = 2 ** 24;
const TIMED_OUT = { code: "TIMED_OUT" };
const isZero = (bytes: Uint8Array) => bytes.every((byte) => byte === 0);

describe("segments", () => {
  test("only the remote segment needs registering, with that rank and in that direction", async () => {
    const [a, b, c] = await joinAll(lab(), 3);
    const [near, far, third] = await Promise.all(
      [a, b, c].map(({ group }) => group.allocateSegment(4, { bytes: 5000 })),
    );
    await near.put(noise(5000, 1));
    await far.register(0);
    a.group.queue().write(near.slice(), { rank: 1, segment: 4 });
    await a.group.queue().wait();
    expect(await contentsOf(far)).toEqual(noise(5000, 1));

    b.group.queue().write(far.slice(), { rank: 0, segment: 4 });
    c.group.queue().read(third.slice(), { rank: 1, segment: 4 });
    await expect(b.group.queue().wait()).rejects.toMatchObject({ code: "PERMISSION_DENIED", ranks: [0] });
    await expect(c.group.queue().wait()).rejects.toMatchObject({ code: "PERMISSION_DENIED", ranks: [1] });
  });

  test("a segment over part of an array stops the array from being freed", async () => {
    const [{ client, group }] = await joinAll(lab(), 1);
    const array = await client.allocate(Int32Array, 8);
    const segment = await group.createSegment(0, { array: array.subarray(2, 6) });
    await segment.put(Int32Array.of(7), 4);
    expect([[...array], [...segment.view(Int32Array)]]).toEqual([
      [0, 0, 0, 7, 0, 0, 0, 0],
      [0, 7, 0, 0],
    ]);
    await expect(client.free(array)).rejects.toMatchObject({ code: "FAILED_PRECONDITION" });
    await segment.delete();
    await client.free(array);
  });

  test.each(["host", "dpu"] as const)(
    "segments on the %s count against the user's memory until deleted",
    async (side) => {
      const [{ group }] = await joinAll(lab(), 1);
      const most = { bytes: 2 ** 27 + 1, side };
      const segment = await group.allocateSegment(0, most);
      expect(await failureOf(group.allocateSegment(1, most))).toMatchObject({ message: saying("limits.memory_bytes") });
      await segment.delete();
      await group.allocateSegment(0, most);
    },
  );

  test("what cannot be made is refused with the remedy", async () => {
    const [{ group }] = await joinAll(lab(), 1, { placement: "host" });
    await group.allocateSegment(0, { bytes: 8 });
    for (const [id, options, message] of [
      [0, { bytes: 8 }, "already has a segment 0"],
      [1, { bytes: 8, side: "dpu" }, 'placement "dpu"'],
      [1, { array: new Uint8Array(8) }, "client.allocate"],
      [1, { size: 8 }, 'no option "size"'],
      [1, {}, "pass the segment's bytes"],
    ] as const) {
      await expect(group.allocateSegment(id, options as any)).rejects.toThrow(message);
    }
  });

  test("a delete that the limit on calls refuses says so, and can be repeated", async () => {
    const [{ group }] = await joinAll(lab(), 1);
    const [busy, segment] = await Promise.all([0, 1].map((id) => group.allocateSegment(id, { bytes: 8 })));
    const waits = range(CALLS).map(() => busy.waitSome());
    await expect(segment.delete()).rejects.toThrow("limits.calls");
    group.queue().notify(0, { segment: 0, id: 0 });
    await Promise.all(waits);
    await segment.delete();
    await expect(group.fetchAdd({ rank: 0, segment: 1 }, 1)).rejects.toMatchObject({ code: "NOT_FOUND" });
  });

  test("the number of creations that other ranks never join is bounded", () => {
    const told: unknown[] = [];
    const creations = new Creations(2, new Set(), ({ error }) => told.push(error?.message));
    for (const segment of range(4081)) creations.onArrival({ segment, round: 0, rank: 0 });
    creations.onArrival({ segment: 0, round: 0, rank: 1 });
    expect(told).toEqual([saying("every rank must create each"), undefined, undefined]);
  });

  test("a creation that timed out goes on when it is repeated", async () => {
    const [a, b] = await joinAll(lab(), 2);
    for (const timeoutMs of [0, 20]) {
      await expect(a.group.createSegment(0, { bytes: 8, timeoutMs })).rejects.toMatchObject(TIMED_OUT);
    }
    await b.group.createSegment(0, { bytes: 8 });
    await b.group.fetchAdd({ rank: 0, segment: 0 }, 5);
    expect((await a.group.createSegment(0, { bytes: 8 })).view(BigUint64Array)[0]).toBe(5n);
  });

  test.each([{ bytes: 2 ** 29 }, { bytes: 2 ** 29, side: "dpu" }, { bytes: -1 }] as const)(
    "if one rank cannot create %j, none does, and all can try again",
    async (options) => {
      const ranks = await joinAll(lab(), 3);
      const creations = ranks.map(({ rank, group }) =>
        failureOf(group.createSegment(0, rank === 1 ? options : { bytes: 8 })),
      );
      const [first, own, last] = await Promise.all(creations);
      for (const other of [first, last]) expect(other).toMatchObject({ code: own.code, ranks: [1] });
      await createAll(ranks, 0, { bytes: 8 });
    },
  );
});

describe("a bad request has its own error, and changes nothing", () => {
  const BYTES = 8192;
  test.each([
    ["an unregistered segment", { segment: 1 }, "PERMISSION_DENIED", "not registered with rank 0"],
    ["a deleted segment", { segment: 2 }, "NOT_FOUND", "no segment 2"],
    ["a place out of range", { segment: 0, offset: BYTES }, "INVALID_ARGUMENT", "out of range"],
  ])("%s", async (_, bad, code, words) => {
    const ranks = await joinAll(lab(), 2);
    const [near, far] = await createAll(ranks, 0, { bytes: BYTES });
    const unregistered = await ranks[1].group.allocateSegment(1, { bytes: BYTES });
    await (await createAll(ranks, 2, { bytes: BYTES }))[1].delete();
    await near.put(noise(BYTES, 1));
    const { group } = ranks[0];
    const queue = group.queue();
    const expected = { code, message: saying(words) };
    for (const bytes of [8, 5000]) {
      const list = [
        { local: near.slice(0, bytes), segment: 0 },
        { local: near.slice(0, bytes), ...bad },
      ];
      for (const post of [
        () => queue.write(near.slice(0, bytes), { rank: 1, ...bad }, { notify: { segment: 0, id: 1 } }),
        () => queue.read(near.slice(0, bytes), { rank: 1, ...bad }, { notify: { id: 1 } }),
        () => queue.readList(1, list),
        // The notification would imply that the list arrived.
        () => (queue.writeList(1, list), queue.notify(1, { segment: 0, id: 1 })),
      ]) {
        post();
        await expect(queue.wait()).rejects.toMatchObject(expected);
      }
    }
    await expect(group.fetchAdd({ rank: 1, ...bad }, 1)).rejects.toMatchObject(expected);

    expect(await contentsOf(near)).toEqual(noise(BYTES, 1));
    for (const segment of [far, unregistered]) expect(isZero(await contentsOf(segment))).toBe(true);
    for (const segment of [near, far])
      await expect(segment.waitSome({ timeoutMs: 0 })).rejects.toMatchObject(TIMED_OUT);
    queue.notify(1, { segment: 0, id: 2 });
    expect(await far.waitSome()).toBe(2);
  });

  test("a zero notification, a misaligned atomic and a full queue", async () => {
    const ranks = await joinAll(lab(), 2);
    const [near, far] = await createAll(ranks, 0, { bytes: 16 });
    const { group } = ranks[0];
    const [queue, to] = [group.queue(), { rank: 1, segment: 0 }];
    near.view(Uint8Array).fill(1);
    const zero = thrownBy(() => queue.write(near.slice(), to, { notify: { id: 0, value: 0 } }));
    expect(zero).toMatchObject({ code: "INVALID_ARGUMENT", message: saying("cannot be 0") });
    const misaligned = await failureOf(group.fetchAdd({ ...to, offset: 4 }, 1));
    expect(misaligned).toMatchObject({ code: "INVALID_ARGUMENT", message: saying("misaligned") });

    while (queue.size < queue.capacity - 1) queue.write(near.slice(0, 0), to);
    const full = thrownBy(() => queue.write(near.slice(), to, { notify: { id: 0 } }));
    expect(full).toMatchObject({ code: "RESOURCE_EXHAUSTED", message: saying("queue 0 is full") });
    await queue.wait();
    expect([queue.size, isZero(await contentsOf(far)), await far.reset(0)]).toEqual([0, true, 0]);
  });
});

describe("transfers", () => {
  test("a write completes while the target's program is stopped, as do a read and an atomic", async () => {
    const { child, others } = await joinWithProcess(lab(), 2, 1);
    const [{ group }] = others;
    const creating = child.run("state.segment = await group.createSegment(0, { bytes: 100_008 })");
    const [near] = await Promise.all([group.createSegment(0, { bytes: 200_000 }), creating]);
    child.signal("SIGSTOP");
    await near.put(noise(100_000, 1));
    const queue = group.queue();
    queue.write(near.slice(0, 100_000), { rank: 1, segment: 0 }, { notify: { id: 3 } });
    await queue.wait();
    queue.read(near.slice(100_000), { rank: 1, segment: 0 });
    await queue.wait();
    expect((await contentsOf(near)).subarray(100_000)).toEqual(noise(100_000, 1));
    expect(await group.fetchAdd({ rank: 1, segment: 0, offset: 100_000 }, 1)).toBe(0n);

    child.signal("SIGCONT");
    const seen = await child.run(
      "await state.segment.waitSome(); return state.segment.view(Uint8Array).slice(0, 100_001)",
    );
    expect(Buffer.from(seen)).toEqual(Buffer.concat([noise(100_000, 1), Buffer.of(1)]));
  });

  test("a wait that timed out can be repeated, and a long write holds up no other queue", async () => {
    const ranks = await joinAll(lab(), 2);
    const [near, far] = await createAll(ranks, 0, { bytes: LONG });
    const [slow, quick] = [0, 1].map((id) => ranks[0].group.queue(id));
    const to = { rank: 1, segment: 0 };
    near.view(Uint8Array).fill(1);
    const resume = await stopDpu(lab(), 1);
    slow.write(near.slice(), to, { notify: { id: 0 } });
    quick.write(near.slice(0, 5000), to);
    await expect(slow.wait({ timeoutMs: 0 })).rejects.toMatchObject(TIMED_OUT);
    await expect(slow.wait({ signal: AbortSignal.timeout(1) })).rejects.toMatchObject({ code: "CANCELLED" });
    expect(slow.size).toBe(2);

    // Both writes and both waits are queued before any byte moves, so only the engines decide the order.
    const finished: string[] = [];
    const waits = Object.entries({ slow, quick }).map(([name, queue]) => queue.wait().then(() => finished.push(name)));
    await reachEngine(ranks[0].group);
    resume();
    await Promise.all(waits);
    expect(finished).toEqual(["quick", "slow"]);
    expect([await far.reset(0), await far.reset(0), far.view(Uint8Array).includes(0)]).toEqual([1, 0, false]);
    await Promise.all(ranks.map(({ group }) => group.barrier()));
  });

  test("a purge stops a write, and its notification", async () => {
    const ranks = await joinAll(lab(), 2);
    const [near, far] = await createAll(ranks, 0, { bytes: LONG });
    const queue = ranks[0].group.queue();
    near.view(Uint8Array).fill(1);
    const resume = await stopDpu(lab(), 1);
    queue.write(near.slice(), { rank: 1, segment: 0 }, { notify: { id: 0 } });
    const purged = queue.purge();
    await reachEngine(ranks[0].group);
    resume();
    await purged;
    await queue.wait({ timeoutMs: 0 });
    expect([queue.size, await far.reset(0), far.view(Uint8Array).at(-1)]).toEqual([0, 0, 0]);
  });

  test.each([
    ["write", "target", "host"],
    ["write", "target", "dpu"],
    ["write", "origin", "host"],
    ["read", "target", "host"],
    ["read", "origin", "dpu"],
  ] as const)("a %s fails cleanly if its %s's segment on the %s is deleted midway", async (way, whose, side) => {
    const ranks = await joinAll(lab(), 2);
    const arrays = await Promise.all(ranks.map(({ client }) => client.allocate(Uint8Array, LONG)));
    const optionsOf = (rank: number) => (side === "dpu" ? { bytes: LONG, side } : { array: arrays[rank] });
    const segments = await Promise.all(ranks.map(({ rank, group }) => group.createSegment(0, optionsOf(rank))));
    const [source, victim] = [way === "write" ? 0 : 1, whose === "origin" ? 0 : 1];
    await segments[source].put(arrays[source].fill(1));
    const queue = ranks[0].group.queue();
    // The two DPUs never run at the same time, so each step moves at most one window of chunks.
    let resume = await stopDpu(lab(), 1);
    let running = 0;
    const runOnly = async (rank: number) => {
      if (rank !== running) {
        const resumeLater = await stopDpu(lab(), running);
        resume();
        [resume, running] = [resumeLater, rank];
      }
      await reachEngine(ranks[rank].group);
    };
    queue[way](segments[0].slice(), { rank: 1, segment: 0 }, { notify: { id: 0 } });
    for (const first = new Uint8Array(1); first[0] === 0;) {
      await runOnly(source);
      await runOnly(1 - source);
      await segments[1 - source].get(first);
    }

    await runOnly(victim);
    await segments[victim].delete();
    arrays[victim].fill(2);
    // A new segment with its number is not the one that the transfer began on.
    const successor = await ranks[victim].group.allocateSegment(0, { bytes: LONG });
    await successor.register(0);
    resume();
    await expect(queue.wait()).rejects.toMatchObject({ code: "NOT_FOUND", ranks: [victim] });
    expect([arrays[victim].includes(1), arrays[1 - victim].includes(2)]).toEqual([false, false]);
    expect([successor.view(Uint8Array).includes(1), await segments[1 - victim].reset(0)]).toEqual([false, 0]);
    await Promise.all(ranks.map(({ group }) => group.barrier()));
  });

  test("what a rank has posted arrives though it leaves at once; after that it has left", async () => {
    const ranks = await joinAll(lab(), 2);
    const [near, far] = await createAll(ranks, 0, { bytes: 100_000 });
    await near.put(noise(100_000, 1));
    ranks[0].group.queue().write(near.slice(), { rank: 1, segment: 0 }, { notify: { id: 0 } });
    const unanswered = failureOf(far.waitSome({ first: 1 }));
    await ranks[0].client.close();
    expect([await far.waitSome(), await contentsOf(far)]).toEqual([0, noise(100_000, 1)]);

    const { group } = ranks[1];
    const left = { code: "PEER_LOST", ranks: [0] };
    expect(await unanswered).toMatchObject(left);
    await expect(group.fetchAdd({ rank: 0, segment: 0 }, 1)).rejects.toMatchObject(left);
    await expect(group.createSegment(1, { bytes: 8 })).rejects.toMatchObject(left);
    expect(await group.health()).toEqual(["left", "healthy"]);
  });

  test("every waiter wakes, and only one of them resets", async () => {
    const ranks = await joinAll(lab(), 2);
    const [, far] = await createAll(ranks, 0, { bytes: 1 });
    const takers = range(3).map(async () => far.reset(await far.waitSome({ first: 65_530, count: 6 })));
    ranks[0].group.queue().notify(1, { segment: 0, id: 65_535, value: 9 });
    expect((await Promise.all(takers)).sort()).toEqual([0, 0, 9]);
  });
});

describe("passive messages", () => {
  test("come whole from any rank, between segments that were only allocated", async () => {
    const ranks = await joinMixed(lab());
    const lengths = [10, 0, 4096, 4097, 60_000];
    const segments = await Promise.all(ranks.map(({ group }) => group.allocateSegment(0, { bytes: 120_000 })));
    const sends = ranks.map(async ({ rank, group }) => {
      await segments[rank].put(noise(lengths[rank], rank));
      await group.passiveSend(segments[rank].slice(0, lengths[rank]), { to: 0 });
    });
    const senders = [];
    while (senders.length < ranks.length) {
      const room = segments[0].view(Uint8Array).subarray(60_000);
      const { from, bytes } = await ranks[0].group.passiveReceive(room);
      expect(Buffer.from(room.subarray(0, bytes))).toEqual(noise(lengths[from], from));
      senders.push(from);
    }
    await Promise.all(sends);
    expect(senders.sort()).toEqual(range(5));
  });

  test("each arrives exactly once, however often either side times out", async () => {
    const ranks = await joinAll(lab(), 2);
    const [out, room] = await Promise.all(ranks.map(({ client }) => client.allocate(Uint32Array, 1)));
    const timeouts = [0, 0];
    const retry = async (rank: number, call: (timeoutMs: number) => Promise<unknown>) => {
      for (let tries = 0; ; tries++, timeouts[rank]++) {
        const error = await call((tries + rank) % 3).then(
          () => undefined,
          (error) => error,
        );
        if (!error) return;
        expect(error).toMatchObject(TIMED_OUT);
      }
    };
    const send = (timeoutMs: number) => ranks[0].group.passiveSend(out, { to: 1, timeoutMs });
    const receive = (timeoutMs: number) => ranks[1].group.passiveReceive(room, { timeoutMs });
    await expect(send(5)).rejects.toMatchObject(TIMED_OUT);
    const received: number[] = [];
    const sender = async () => {
      for (out[0] = 0; out[0] < 100; out[0]++) await retry(0, send);
    };
    const receiver = async () => {
      while (received.length < 100) received.push((await retry(1, receive), room[0]));
    };
    await Promise.all([sender(), receiver()]);
    expect(received).toEqual(range(100));
    await expect(receive(5)).rejects.toMatchObject(TIMED_OUT);
  });

  test("one that is cancelled is not sent, and one that is too long fails on both ranks", async () => {
    const [a, b] = await joinAll(lab(), 2);
    const [out, room] = await Promise.all([a.client.allocate(Uint8Array, 9), b.client.allocate(Uint8Array, 8)]);
    const cancelled = a.group.passiveSend(out.fill(1).subarray(1), { to: 1, signal: AbortSignal.timeout(5) });
    await expect(cancelled).rejects.toMatchObject({ code: "CANCELLED" });
    for (const failure of await Promise.all(
      [a.group.passiveSend(out, { to: 1 }), b.group.passiveReceive(room)].map(failureOf),
    )) {
      expect(failure).toMatchObject({ code: "MISMATCH", message: saying("of 9 bytes") });
    }
    expect(isZero(room)).toBe(true);
  });
});

test("a plain gRPC client can make every call, and the agent repeats the client library's checks", async () => {
  const session = new RawStream(localChannel(lab().nodes[0].host.socket));
  const ask = (op: object) => session.ask({ oneSided: { group: 1, op: { $case: Object.keys(op)[0], ...op } } });
  const memory = (offset: number, length: number) => ({
    place: { $case: "memory", memory: { segment: 1, offset, length } },
  });
  const post = (more: object) => ask({ transfer: { queue: 0, ...more } });
  await session.ask(joinOf(1));
  await session.ask({ allocate: { segment: 1, length: 16 } });
  await session.ask({ write: { segment: 1, data: Uint8Array.of(1, 2, 3) } });
  await ask({ addSegment: { segment: 5, place: { $case: "dpu", dpu: { length: 8 } } } });
  await post({
    pieces: [{ local: memory(0, 3), segment: 5, offset: 1 }],
    notification: { segment: 5, id: 2, value: 7 },
  });
  expect(await ask({ waitSome: { segment: 5, count: 9 } })).toMatchObject({ oneSided: { notification: 2, value: 7 } });
  await ask({ transfer: { read: true, pieces: [{ local: memory(8, 8), segment: 5 }] } });
  expect([...(await session.ask({ read: { range: { segment: 1, offset: 8, length: 5 } } })).data]).toEqual([
    0, 1, 2, 3, 0,
  ]);

  for (const [refused, words] of [
    [post({ notification: { segment: 5 } }), "cannot be 0"],
    [post({ notification: { segment: 5, id: 65_536, value: 1 } }), "no notification 65536"],
    [post({ rank: 1 }), "no rank 1"],
    [post({ queue: 16 }), "no queue 16"],
    [post({ pieces: [{}] }), "no local bytes"],
    [post({ pieces: [{ local: memory(9, 8) }] }), "outside segment 1"],
    [ask({ atomic: { segment: 5, operand: Uint8Array.of(1) } }), "8 bytes each"],
    [ask({ addSegment: { segment: 6 } }), "nothing of the segment's memory"],
    [ask({ waitSome: { segment: 5, count: 1, timeoutMs: 2 ** 40 } }), "the timeout"],
  ] as const) {
    expect(await refused).toMatchObject({ code: "INVALID_ARGUMENT", message: saying(words) });
  }
  const posts = await Promise.all(range(1023).map(() => post({})));
  expect(posts.map(({ code }) => code).slice(-2)).toEqual(["OK", "RESOURCE_EXHAUSTED"]);
  expect(await ask({ waitQueue: {} })).toMatchObject({ code: "OK" });

  await ask({ addSegment: { segment: 6, ...memory(0, 8) } });
  expect(await session.ask({ free: { segment: 1 } })).toMatchObject({ code: "FAILED_PRECONDITION" });
  await ask({ dropSegment: { segment: 6 } });
  expect(await session.ask({ free: { segment: 1 } })).toMatchObject({ code: "OK" });
});

test("a client on another machine works through put, get and slices", async () => {
  const { address } = lab().nodes[0].host;
  const client = await clientOf({ address, tls: tlsOf(lab()) });
  const group = await client.joinGroup({ name: uniqueName(), rank: 0, size: 1 });
  const from = await group.createSegment(0, { bytes: 100_000 });
  const to = await group.createSegment(1, { bytes: 100_000, side: "dpu" });
  await from.put(noise(100_000, 1));
  group.queue().write(from.slice(), { rank: 0, segment: 1 });
  await group.queue().wait();
  expect(await contentsOf(to)).toEqual(noise(100_000, 1));
  expect(() => from.view(Uint8Array)).toThrow("use get and put");
  await from.delete();
});
