// Ranks that disagree, calls that are refused, and how calls are matched.
import { describe, expect, test } from "vitest";
import type { Group } from "../../../../../clients/typescript/index.js";
import { closeDirectWay, failureOf, joinAll, range, useLab, type Rank } from "../../../../support/cluster.js";
import { NAMES, Staged, modelOf, ordinary } from "../../../../support/model.js";

const MEMORY_LIMIT = 16 * 2 ** 20;
const lab = useLab({ config: { limits: { memory_bytes: MEMORY_LIMIT } } });

async function expectUsable(ranks: Rank[]) {
  const sums = ranks.map(({ rank }) => Int32Array.of(2 ** rank));
  await Promise.all(ranks.map(({ group, rank }) => group.allreduce(sums[rank])));
  expect(sums.flatMap((sum) => [...sum])).toEqual(ranks.map(() => 2 ** ranks.length - 1));
}

type Attempt = (group: Group, data: Float32Array) => Promise<unknown>;

/** Every rank's call must fail, change no buffer, and leave the group usable. Returns the errors. */
async function failuresOf(ranks: Rank[], count: number, attemptOf: (rank: number) => Attempt) {
  const arrays = await Promise.all(ranks.map(({ client }) => client.allocate(Float32Array, count)));
  arrays.forEach((array, rank) => array.fill(rank + 1));
  const errors = await Promise.all(ranks.map(({ group, rank }) => failureOf(attemptOf(rank)(group, arrays[rank]))));
  await expectUsable(ranks);
  expect(arrays.map((array, rank) => array.every((value) => value === rank + 1))).toEqual(ranks.map(() => true));
  return errors;
}

const sum: Attempt = (group, data) => group.allreduce(data);
const asIntegers = ({ buffer }: Float32Array) => new Int32Array(buffer);
const split = (first: number, data: Float32Array) => [first, data.length - first, 0];

describe("MISMATCH, on every rank, names the ranks and both values", () => {
  test("rank 0 passes 5,000 elements, and the others 4,998", async () => {
    const short: Attempt = (group, data) => group.allreduce(data.subarray(2));
    for (const error of await failuresOf(await joinAll(lab(), 4), 5000, (rank) => (rank === 0 ? sum : short))) {
      expect(error).toMatchObject({ code: "MISMATCH", ranks: [0] });
      expect(error.message).toContain("rank 0 passed 5000 elements; ranks 1-3 passed 4998 elements");
    }
  });

  const CASES: [string, Attempt, Attempt, RegExp][] = [
    ["type", (group, data) => group.allreduce(asIntegers(data)), sum, /i32.*f32/],
    ["op", (group, data) => group.allreduce(data, { op: "max" }), sum, /max.*sum/],
    [
      "root",
      (group, data) => group.broadcast(data, { root: 2 }),
      (group, data) => group.broadcast(data),
      /root 2.*root 0/,
    ],
    ["collective", (group, data) => group.scan(data), sum, /scan.*allreduce/],
    ["collective, a barrier", (group) => group.barrier(), sum, /barrier.*allreduce/],
    ["collective, a split", (group) => group.split(0), (group, data) => group.alltoall(data), /split.*alltoall/],
    [
      "count, 0",
      (group, data) => group.allreduce(data.subarray(0, 0)),
      sum,
      /passed 0 elements.*passed [1-9]\d* elements/,
    ],
    ["count, 1", (group, data) => group.allreduce(data.subarray(0, 1)), sum, /passed 1 element;.*passed \d+ elements/],
    [
      "list of counts",
      (group, data) => group.allgather(data, { counts: split(1, data) }),
      (group, data) => group.allgather(data, { counts: split(2, data) }),
      /counts \[1, \d+, 0\].*counts \[2, \d+, 0\]/,
    ],
    ["reproducible", (group, data) => group.allreduce(data, { reproducible: true }), sum, /true.*false/],
    ["algorithm", (group, data) => group.allreduce(data, { algorithm: "ring" }), sum, /"ring".*none/],
  ];

  // Rank 1 has an engine to itself, and ranks 0 and 2 share one.
  test.each(CASES)("another %s", async (_, odd, usual, values) => {
    const ranks = await joinAll(lab(), 3);
    for (const count of [6, 300_000]) {
      for (const culprit of range(3)) {
        for (const error of await failuresOf(ranks, count, (rank) => (rank === culprit ? odd : usual))) {
          expect(error).toMatchObject({ code: "MISMATCH", ranks: [culprit] });
          expect(error.message).toContain(`rank ${culprit} passed`);
          expect(error.message).toMatch(values);
        }
      }
    }
  });

  test("with no majority, all are blamed", async () => {
    const errors = await failuresOf(
      await joinAll(lab(), 2),
      4,
      (rank) => (group, data) => sum(group, data.subarray(rank)),
    );
    for (const error of errors) expect(error).toMatchObject({ code: "MISMATCH", ranks: [0, 1] });
  });

  test("alltoallv: rank 0 sends 1 element where rank 1 expects 3", async () => {
    const errors = await failuresOf(await joinAll(lab(), 3), 8, (rank) => (group, data) => {
      const receiveCounts = rank === 1 ? [3, 1, 1] : [1, 1, 1];
      const into = data.subarray(3, rank === 1 ? 8 : 6);
      return group.alltoall(data.subarray(0, 3), { counts: [1, 1, 1], receiveCounts, into });
    });
    for (const error of errors) {
      expect(error).toMatchObject({ code: "MISMATCH", ranks: [0, 1] });
      expect(error.message).toContain("rank 0 sends 1 element to rank 1, which expects 3");
    }
  });

  test.each([
    ["gather", "rank 2 sends 3 elements to rank 0, which expects 2"],
    ["scatter", "rank 0 sends 2 elements to rank 2, which expects 3"],
  ] as const)("%s: a rank's block is not what the root has for it", async (name, pair) => {
    const attemptOf =
      (rank: number): Attempt =>
      (group, data) =>
        group[name](data.subarray(0, [6, 2, 3][rank]));
    for (const error of await failuresOf(await joinAll(lab(), 3), 6, attemptOf)) {
      expect(error).toMatchObject({ code: "MISMATCH", ranks: [0, 2] });
      expect(error.message).toContain(pair);
    }
  });

  test.each<[string, Attempt, RegExp]>([
    ["too little room", (group, data) => group.receive(data.subarray(1)), /100000 of f32.*99999 of f32/],
    ["another type", (group, data) => group.receive(asIntegers(data)), /of f32.*of i32/],
  ])("a receive with %s fails at both ends", async (_, receive, values) => {
    const send: Attempt = (group, data) => group.send(data, { to: 0 });
    for (const error of await failuresOf(await joinAll(lab(), 2), 100_000, (rank) => [receive, send][rank])) {
      expect(error).toMatchObject({ code: "MISMATCH", ranks: [0, 1], message: expect.stringMatching(values) });
    }
  });
});

describe("a call that one rank refuses fails on every rank, and the next is right", () => {
  const INVALID = "INVALID_ARGUMENT";
  test.each<[string, Attempt, string, RegExp]>([
    ["an unknown op, at the client", (group, data) => group.allreduce(data, { op: "add" as any }), INVALID, /"add"/],
    ["no array, at the client", (group) => group.allreduce([1, 2] as any), INVALID, /typed array/],
    ["a bad color, at the client", (group) => group.split(-1), INVALID, /color/],
    ["a fired signal", (group, data) => group.allreduce(data, { signal: AbortSignal.abort() }), "CANCELLED", /signal/],
    ["a split's fired signal", (group) => group.split(0, 0, { signal: AbortSignal.abort() }), "CANCELLED", /signal/],
    ["an integer op on floats, at the agent", (group, data) => group.allreduce(data, { op: "band" }), INVALID, /band/],
    ["a root out of range, at the agent", (group, data) => group.reduce(data, { root: 3 }), INVALID, /no rank 3/],
    [
      "input and output overlap without being the same range",
      (group, data) => group.allreduce(data.subarray(1), { into: data.subarray(0, -1) }),
      INVALID,
      /overlap/,
    ],
    [
      "the memory limit, at the agent",
      (group) => group.allreduce(new Uint8Array(MEMORY_LIMIT + 1)),
      "RESOURCE_EXHAUSTED",
      /limits\.memory_bytes/,
    ],
  ])("%s", async (_, refused, code, cause) => {
    // Only the copies of a rank that is not direct count against that limit.
    if (code === "RESOURCE_EXHAUSTED") closeDirectWay();
    const ranks = await joinAll(lab(), 3);
    for (const [culprit, count] of [6, 6, 100_000].entries()) {
      for (const error of await failuresOf(ranks, count, (rank) => (rank === culprit ? refused : sum))) {
        expect(error).toMatchObject({ code, ranks: [culprit], message: expect.stringMatching(cause) });
      }
    }
  });

  test("an algorithm that does not exist, on all", async () => {
    const forced: Attempt = (group, data) => group.allreduce(data, { algorithm: "fastest" });
    for (const error of await failuresOf(await joinAll(lab(), 3), 6, () => forced)) {
      expect(error).toMatchObject({ code: INVALID, message: expect.stringMatching(/"fastest".*ring/) });
    }
  });

  test("the limit of 1,024 calls in flight", async () => {
    const ranks = await joinAll(lab(), 2);
    const [ahead, behind] = ranks.map(({ group }) => group);
    const pending = range(1024).map(() => ahead.barrier());
    const refused = { code: "RESOURCE_EXHAUSTED", ranks: [0], message: expect.stringContaining("1024 calls") };
    expect(await failureOf(ahead.barrier())).toMatchObject(refused);
    await Promise.all([...pending, ...pending.map(() => behind.barrier())]);
    expect(await failureOf(behind.barrier())).toMatchObject(refused);
    await expectUsable(ranks);
  });

  test("among calls in flight, it alone fails", async () => {
    const ranks = await joinAll(lab(), 3);
    const arrays = ranks.map(() => [1, 2, 3].map((value) => new Int32Array(50_000).fill(value)));
    const calls = ranks.map(({ group, rank }) =>
      arrays[rank].map((array, at) => group.allreduce(array, { op: rank === 1 && at === 1 ? ("add" as any) : "sum" })),
    );
    await Promise.all(calls.flatMap(([before, refused, after]) => [before, failureOf(refused), after]));
    for (const own of arrays) expect(own.map((array) => [...new Set(array)])).toEqual([[3], [2], [9]]);
  });
});

test("the same range as input and output means in place", async () => {
  const ranks = await joinAll(lab(), 2);
  for (const data of [Int32Array.of(0, 0), await ranks[0].client.allocate(Int32Array, 2)]) {
    data.set([1, 2]);
    await Promise.all([
      ranks[0].group.allreduce(data, { into: data.subarray() }),
      ranks[1].group.allreduce(data.slice()),
    ]);
    expect([...data]).toEqual([2, 4]);
  }
});

test.each([1, 100_000])("calls of %i elements match by the order in which they were started", async (count) => {
  const results = (await joinAll(lab(), 2)).map(async ({ group }) => {
    const [one, ten] = [1, 10].map((value) => new Int32Array(value === 1 ? count : 1).fill(value));
    const first = group.allreduce(one);
    await group.allreduce(ten);
    const second = ten[0];
    await first;
    return [second, ...new Set(one)];
  });
  expect(await Promise.all(results)).toEqual(range(2).map(() => [20, 2]));
});

describe("succeeds, and so does the next call", () => {
  test.each([
    ["count 0 on all ranks", 3, { count: 0 }],
    ["count 0 on some ranks", 3, { count: 0, uneven: [0, 5, 0] }],
    ["one rank", 1, { count: 5 }],
    ["fewer elements than ranks", 5, { count: 2, uneven: [0, 1, 0, 0, 1] }],
  ])("%s", async (_, size, { count, uneven }: any) => {
    const ranks = await joinAll(lab(), size);
    for (const name of NAMES) {
      const counts = /gather|scatter/i.test(name) ? uneven : undefined;
      const matrix = name === "alltoall" ? uneven?.map(() => uneven) : undefined;
      const parts = modelOf({ name, type: "i32", count, counts, matrix, seed: 1 }, size);
      for (const supplies of [[ordinary], [ordinary, ordinary]]) {
        const staged = parts.map((part) => new Staged(part, supplies));
        await Promise.all(staged.map(({ buffer, options }, rank) => ranks[rank].group[name](buffer, options)));
        for (const own of staged) own.assertDone();
      }
      await expectUsable(ranks);
    }
  });
});

describe("more memory than the limit", () => {
  const refusal = {
    code: "RESOURCE_EXHAUSTED",
    message: expect.stringMatching(/limits\.memory_bytes is 16.*MiB.*free some segments, or raise/),
  };

  test("is RESOURCE_EXHAUSTED, naming the limit and the remedy, which works", async () => {
    const [{ client }] = await joinAll(lab(), 1);
    expect(await failureOf(client.allocate(Uint8Array, MEMORY_LIMIT + 1))).toMatchObject(refusal);
    const most = (await client.allocate(Uint8Array, MEMORY_LIMIT - 10)).fill(1);
    expect(await failureOf(client.allocate(Uint8Array, 11))).toMatchObject(refusal);
    await client.free(most);
    expect((await client.allocate(Uint8Array, 11)).length).toBe(11);
  });

  test("does not count the copies of ordinary arrays whose calls are over", async () => {
    const [{ client, group }] = await joinAll(lab(), 1);
    await group.allreduce(new Uint8Array(0.75 * MEMORY_LIMIT));
    expect((await client.allocate(Uint8Array, MEMORY_LIMIT)).length).toBe(MEMORY_LIMIT);
  });
});
