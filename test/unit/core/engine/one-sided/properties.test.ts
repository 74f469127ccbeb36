// Random programs, on real agents and on a model that is nothing but arrays.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { Segment } from "../../../../../clients/typescript/index.js";
import { LINKS } from "../../groups/failures/support.js";
import { joinAll, range, useLab, type Rank } from "../../../../support/cluster.js";
import { THOROUGH } from "../../../../support/thorough.js";
import { SMALL_CHUNKS, contentsOf, createAll, joinMixed, noise } from "./support.js";

const SEEDED = {
  seed: Number(process.env.ONE_SIDED_SEED ?? 1),
  numRuns: Number(process.env.ONE_SIDED_RUNS ?? (THOROUGH ? 25 : 10)),
};
const RANKS = 5;
const BYTES = 40_000;
const IDS = 6;
const ADDS = THOROUGH ? 10_000 : 1000;

const upTo = (count: number) => fc.nat(count - 1);
const lengths = fc.oneof(upTo(20), fc.constantFrom(1023, 1024, 1025, 4096, 4097), upTo(9000));
const post = fc.record({
  origin: upTo(RANKS),
  target: upTo(RANKS),
  queue: upTo(3),
  read: fc.boolean(),
  pieces: fc.array(
    fc.record({
      near: upTo(2),
      far: upTo(2),
      from: upTo(BYTES),
      to: upTo(BYTES),
      length: lengths,
      asArray: fc.boolean(),
    }),
    { maxLength: 3 },
  ),
  notify: fc.option(fc.record({ segment: upTo(2), id: upTo(IDS), value: fc.integer({ min: 1, max: 2 ** 32 - 1 }) })),
});
type Post = typeof post extends fc.Arbitrary<infer Value> ? Value : never;

class Model {
  readonly bytes = range(RANKS).map((rank) => range(2).map((id) => noise(BYTES, 2 * rank + id)));
  readonly notifications = range(RANKS).map(() => range(2).map(() => new Uint32Array(IDS)));
  private uses: { bytes: Buffer; at: number; length: number; writes: boolean }[] = [];
  private notifiers = new Map<string, string>();

  /** Does as much of a post as has one outcome whatever the timing, and returns that much. */
  apply({ origin, target, queue, read, pieces: all, notify }: Post) {
    const pieces = all.filter(({ near, far, from, to, length }) => {
      const [local, remote] = [this.bytes[origin][near], this.bytes[target][far]];
      const source = { bytes: read ? remote : local, at: from, length, writes: false };
      const sink = { bytes: read ? local : remote, at: to, length, writes: true };
      if (
        Math.max(from, to) + length > BYTES ||
        this.races(source, this.uses) ||
        this.races(sink, [source, ...this.uses])
      )
        return false;
      this.uses.push(source, sink);
      source.bytes.copy(sink.bytes, to, from, from + length);
      return true;
    });
    if (!notify) return { pieces };
    // Of the notifications of one queue to one rank, the last stands. Others come in no set order.
    const holder = read ? origin : target;
    const slot = `${holder} ${notify.segment} ${notify.id}`;
    const lane = read ? `read ${this.notifiers.size}` : `${origin} ${queue}`;
    if ((this.notifiers.get(slot) ?? lane) !== lane) return { pieces };
    this.notifiers.set(slot, lane);
    this.notifications[holder][notify.segment][notify.id] = notify.value;
    return { pieces, notify };
  }

  waited() {
    this.uses = [];
    this.notifiers.clear();
  }

  private races(use: Model["uses"][0], others: Model["uses"]) {
    return others.some(
      ({ bytes, at, length, writes }) =>
        bytes === use.bytes &&
        (writes || use.writes) &&
        Math.max(at, use.at) < Math.min(at + length, use.at + use.length),
    );
  }
}

/** By rank: segment 0 is in the program's memory, and segment 1 on its DPU, if it has one. */
const createBoth = (ranks: Rank[], bytes: number): Promise<Segment[][]> =>
  Promise.all(
    ranks.map(async ({ rank, group }) => [
      await group.createSegment(0, { bytes }),
      await group.createSegment(1, { bytes, side: group.members[rank].executedOn }),
    ]),
  );

async function expectNotifications(segment: Segment, expected: Uint32Array) {
  for (let id; (id = expected.findIndex((value) => value > 0)) >= 0; expected[id] = 0) {
    expect(await segment.waitSome({ timeoutMs: 0 })).toBe(id);
    expect(await segment.reset(id)).toBe(expected[id]);
  }
  await expect(segment.waitSome({ timeoutMs: 0 })).rejects.toMatchObject({ code: "TIMED_OUT" });
}

describe.each(LINKS)("over the %s link", (link) => {
  const lab = useLab({ nodes: 2, link, config: SMALL_CHUNKS });

  test("transfers and notifications leave what the model does", async () => {
    const ranks = await joinMixed(lab());
    const segments = await createBoth(ranks, BYTES);
    const everySegment = (work: (segment: Segment, rank: number) => Promise<unknown>) =>
      Promise.all(segments.flatMap((own, rank) => own.map((segment) => work(segment, rank))));
    const program = fc.array(fc.array(post, { maxLength: 30, size: "max" }), { minLength: 1, maxLength: 3 });

    const matches = fc.asyncProperty(program, async (rounds) => {
      const model = new Model();
      await everySegment(async (segment, rank) => {
        await segment.put(model.bytes[rank][segment.id]);
        await Promise.all(range(IDS).map((id) => segment.reset(id)));
      });
      for (const posts of rounds) {
        for (const one of posts) {
          const { origin, target, read } = one;
          const { pieces, notify } = model.apply(one);
          const list = pieces.map(({ near, far, from, to, length, asArray }) => {
            const [here, there] = read ? [to, from] : [from, to];
            const own = segments[origin][near];
            const local =
              asArray && near === 0 ? own.view(Uint8Array).subarray(here, here + length) : own.slice(here, length);
            return { local, segment: far, offset: there };
          });
          const queue = ranks[origin].group.queue(one.queue);
          if (list.length === 0 && notify && !read) queue.notify(target, notify);
          else if (list.length !== 1) queue[read ? "readList" : "writeList"](target, list, { notify });
          else {
            const [{ local, ...place }] = list;
            queue[read ? "read" : "write"](local, { rank: target, ...place }, { notify });
          }
        }
        await Promise.all(ranks.flatMap(({ group }) => range(3).map((queue) => group.queue(queue).wait())));
        model.waited();
      }
      await everySegment(async (segment, rank) => {
        expect((await contentsOf(segment)).equals(model.bytes[rank][segment.id])).toBe(true);
        await expectNotifications(segment, model.notifications[rank][segment.id]);
      });
    });
    await fc.assert(matches, SEEDED);
  });

  test("a notification is seen only after the earlier writes of its queue, and a read's after its own data", async () => {
    const ranks = await joinMixed(lab());
    const segments = await createBoth(ranks, 8 * BYTES);
    const writes = fc.array(fc.oneof(upTo(20), upTo(BYTES)), { minLength: 1, maxLength: 8, size: "max" });
    const ends = fc.tuple(upTo(RANKS), upTo(RANKS)).filter(([one, other]) => one !== other);
    const how = fc.constantFrom("notify", "write-notify", "read-notify");

    const ordered = fc.asyncProperty(
      ends,
      writes,
      how,
      upTo(2),
      fc.nat(),
      async ([from, to], sizes, way, side, seed) => {
        const [source, sink] = [segments[from][side], segments[to][0]];
        const expected = noise(
          sizes.reduce((sum, size) => sum + size, 0),
          seed,
        );
        await source.put(expected);
        const seen = sink.view(Uint8Array).subarray(0, expected.length).fill(0);
        const arrival = sink.waitSome({ first: 7 }).then(() => expected.equals(seen));
        let end = 0;
        const spans = sizes.map((size) => ({ size, offset: (end += size) - size }));
        const queue = ranks[way === "read-notify" ? to : from].group.queue(5);
        if (way === "read-notify") {
          const list = spans.map(({ size, offset }) => ({ local: sink.slice(offset, size), segment: side, offset }));
          queue.readList(from, list, { notify: { id: 7 } });
        } else {
          spans.forEach(({ size, offset }, index) => {
            const notify = way === "write-notify" && index === spans.length - 1 ? { id: 7 } : undefined;
            queue.write(source.slice(offset, size), { rank: to, segment: 0, offset }, { notify });
          });
          if (way === "notify") queue.notify(to, { segment: 0, id: 7 });
        }
        expect(await arrival).toBe(true);
        await Promise.all([queue.wait(), sink.reset(7)]);
      },
    );
    await fc.assert(ordered, { ...SEEDED, numRuns: 2 * SEEDED.numRuns });
  });

  test("atomics do what a bigint does, at any rank and on either side", async () => {
    const ranks = await joinMixed(lab());
    await createBoth(ranks, 16);
    const words = new Map<string, bigint>();
    const value = fc.oneof(fc.bigInt(0n, 3n), fc.bigInt(-(2n ** 63n), 2n ** 64n - 1n));
    const place = fc.record({ rank: upTo(RANKS), segment: upTo(2), offset: fc.constantFrom(0, 8) });

    const matches = fc.asyncProperty(
      upTo(RANKS),
      place,
      value,
      fc.constantFrom("add", "hit", "miss"),
      async (origin, word, operand, kind) => {
        const { group } = ranks[origin];
        const key = JSON.stringify(word);
        const old = words.get(key) ?? 0n;
        const call =
          kind === "add"
            ? group.fetchAdd(word, operand)
            : group.compareSwap(word, kind === "hit" ? old : old ^ (2n ** 63n), operand);
        expect(await call).toBe(old);
        words.set(key, BigInt.asUintN(64, { add: old + operand, hit: operand, miss: old }[kind]));
      },
    );
    await fc.assert(matches, { ...SEEDED, numRuns: 8 * SEEDED.numRuns });
  });

  test("transfers, pool copies and relayed collectives share a link, and none disturbs another", async () => {
    const ranks = await joinAll(lab(), 2);
    const length = 300_000;
    const segments = await createAll(ranks, 0, { bytes: 2 * length });
    const play = async ({ client, group, rank }: Rank) => {
      const [segment, queue] = [segments[rank], group.queue()];
      const sums = await client.allocate(Int32Array, 100);
      await segment.put(noise(length, rank));
      const repeat = async (rounds: number) => {
        for (let round = 0; round < rounds; round++) {
          await group.allreduce(sums.fill(round + rank));
          expect(new Set(sums)).toEqual(new Set([2 * round + 1]));
        }
      };
      await repeat(6);
      queue.write(segment.slice(0, length), { rank: 1 - rank, segment: 0, offset: length }, { notify: { id: 0 } });
      const copying = client.pool.put("mixed", noise(length, 2)).then(() => client.pool.get("mixed"));
      await repeat(100);
      await Promise.all([queue.wait(), segment.waitSome()]);
      expect(noise(length, 1 - rank).equals(segment.view(Uint8Array).subarray(length))).toBe(true);
      expect(noise(length, 2).equals(await copying)).toBe(true);
    };
    await Promise.all(ranks.map(play));
  });

  test(`4 ranks that each add ${ADDS} times see every old value exactly once`, async () => {
    const ranks = await joinAll(lab(), 4);
    const [counter] = await createAll(ranks, 0, { bytes: 8 });
    const seen = new Uint8Array(4 * ADDS);
    const count = async ({ group }: Rank) => {
      for (let done = 0; done < ADDS / 100; done++) seen[Number(await group.fetchAdd({ rank: 0, segment: 0 }, 1))]++;
    };
    await Promise.all(ranks.flatMap((rank) => range(100).map(() => count(rank))));
    expect(seen.findIndex((times) => times !== 1)).toBe(-1);
    await counter.reset(0);
    expect(counter.view(BigUint64Array)[0]).toBe(BigInt(4 * ADDS));
  });
});
