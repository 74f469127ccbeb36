// The numeric rules of docs/users/numerics.md, through whole agents. The expected values are written out, not computed.
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import type { DataType, ReduceOptions, TypedArray } from "../../../../../clients/typescript/index.js";
import { range, useLab } from "../../../../support/cluster.js";
import { fromBits } from "../../../../support/edge-values.js";
import { reducible, sameBits } from "../../../../support/model.js";
import { ARRAYS, bytesOf, decode, encode } from "../../../../support/oracle.js";
import { TestClients, type Member } from "./support.js";

const lab = useLab();
const APART = ["host0", "host1", "host0 on-host", "host1 on-host"];
const ALGORITHMS = ["eager", "recursive-doubling", "direct", "ring", "rank-order"];

/** Each rank has an engine of its own; they share two; they share one. */
function groupsOf(size: number) {
  const testClients = new TestClients(lab());
  return Promise.all([4, 2, 1].map((engines) => testClients.join(range(size).map((rank) => APART[rank % engines]))));
}

/** Returns the result, which every rank must have to the bit. */
async function allreduce(members: Member[], inputs: TypedArray[], options: ReduceOptions) {
  const arrays = inputs.map((input) => input.slice());
  await Promise.all(members.map(({ group }, rank) => group.allreduce(arrays[rank], options)));
  expect(arrays.map((array) => sameBits(array, arrays[0]))).not.toContain(false);
  return arrays[0];
}

const hex = (array: TypedArray) => Buffer.from(bytesOf(array)).toString("hex");

/** The same by every algorithm and placement. */
async function expectAlways(groups: Member[][], inputs: TypedArray[], options: ReduceOptions, expected: TypedArray) {
  const runs = groups.flatMap((members) =>
    ALGORITHMS.map((algorithm) => allreduce(members, inputs, { ...options, algorithm })),
  );
  for (const result of await Promise.all(runs)) expect(hex(result)).toBe(hex(expected));
}

const filled = (type: DataType, value: number | bigint, count: number) => encode(type, Array(count).fill(value));

test.each([
  ["bf16 sum of 256, 1, 1 is 258", "bf16", "sum", [256, 1, 1], 258],
  ["bf16 sum of 1, 256, 1 is 258", "bf16", "sum", [1, 256, 1], 258],
  ["bf16 sum of 1, 1, 256 is 258", "bf16", "sum", [1, 1, 256], 258],
  ["f16 sum of 2048, 1, 1 is 2050", "f16", "sum", [2048, 1, 1], 2050],
  ["f16 average of 60000 and 60000 is 60000", "f16", "average", [60000, 60000], 60000],
  ["i8 average of 100 and 100 is 100", "i8", "average", [100, 100], 100],
  ["i32 average of -1 and -2 is -1", "i32", "average", [-1, -2], -1],
  ["i64 average of -1 and -2 is -1", "i64", "average", [-1n, -2n], -1n],
  ["u64 min of 0 and 2^64-1 is 0", "u64", "min", [0n, 2n ** 64n - 1n], 0n],
  ["i64 sum of 2^53 and 1 is exact", "i64", "sum", [2n ** 53n, 1n], 2n ** 53n + 1n],
  ["i16 sum of 16384 and 16384 wraps to -32768", "i16", "sum", [16384, 16384], -32768],
] as const)("%s, at counts 1, 8 and 33", async (_, type, op, values, expected) => {
  const groups = await groupsOf(values.length);
  expect(String(decode(type, filled(type, expected, 1)))).toBe(String(expected));
  for (const count of [1, 8, 33]) {
    const inputs = values.map((value) => filled(type, value, count));
    await expectAlways(groups, inputs, { type, op }, filled(type, expected, count));
  }
});

describe.each([
  ["f16", 0x7e00n, 0xfc01n],
  ["bf16", 0x7fc0n, 0xff81n],
  ["f32", 0x7fc00000n, 0xff800001n],
  ["f64", 0x7ff8000000000000n, 0xfff0000000000001n],
] as const)("%s min and max", (type, canonical, signalling) => {
  // Element i is special on rank i % 4, or nowhere if that is 3, in the vector's body and in its tail.
  const [SIZE, COUNT] = [3, 67];
  const rows = (special: bigint, usual: bigint) =>
    range(SIZE).map((rank) =>
      fromBits(
        type,
        range(COUNT).map((at) => (at % 4 === rank ? special : usual)),
      ),
    );
  const result = (special: bigint, usual: bigint) =>
    fromBits(
      type,
      range(COUNT).map((at) => (at % 4 < SIZE ? special : usual)),
    );

  test("give the canonical NaN for a NaN at any rank or position", async () => {
    const groups = await groupsOf(SIZE);
    for (const op of ["min", "max"] as const)
      await expectAlways(groups, rows(signalling, 5n), { type, op }, result(canonical, 5n));
  });

  test("put -0 below +0", async () => {
    const groups = await groupsOf(SIZE);
    const minus = 1n << BigInt(8 * ARRAYS[type].BYTES_PER_ELEMENT - 1);
    await expectAlways(groups, rows(minus, 0n), { type, op: "min" }, result(minus, 0n));
    await expectAlways(groups, rows(0n, minus), { type, op: "max" }, result(0n, minus));
  });

  test("but minloc and maxloc take the two zeros for equal, and give the lowest index", async () => {
    const groups = await groupsOf(SIZE);
    const pairs = (pair: (at: number) => number[]) => encode(type, range(COUNT).flatMap(pair));
    // Each rank in turn has the only zero of its sign, and each in turn the lowest index, which is 4.
    const indexOf = (rank: number, at: number) => 4 + ((rank + Math.floor(at / SIZE)) % SIZE);
    for (const [op, zero] of [
      ["minloc", -0],
      ["maxloc", 0],
    ] as const) {
      const inputs = range(SIZE).map((rank) => pairs((at) => [at % SIZE === rank ? zero : -zero, indexOf(rank, at)]));
      await expectAlways(
        groups,
        inputs,
        { type, op },
        pairs(() => [zero, 4]),
      );
    }
  });
});

/** Starts the ranks' calls in this order, far enough apart to reach their engines in it. */
async function arriving(order: number[], call: (rank: number) => Promise<unknown>) {
  const calls = [];
  for (const rank of order) {
    calls.push(call(rank));
    await sleep(2);
  }
  await Promise.all(calls);
}

const ORDERS = ["0123", "3210", "2031"].map((digits) => [...digits].map(Number));

test.each(["f32", "f64", "bf16"] as const)(
  "%s sums have the same bits on every rank and in every run",
  async (type) => {
    for (const members of await groupsOf(4)) {
      for (const count of [500, 10_000, 70_000]) {
        const inputs = reducible({ type, op: "sum" }, 4, count);
        const first = await allreduce(members, inputs, { type });
        for (const order of ORDERS.slice(1)) {
          const arrays = inputs.map((input) => input.slice());
          await arriving(order, (rank) => members[rank].group.allreduce(arrays[rank], { type }));
          expect(arrays.map((array) => sameBits(array, first))).not.toContain(false);
        }
      }
    }
  },
);

describe("the reproducible f32 sum of 1e8, 1, -1e8, 1 is the sum in rank order", () => {
  // Reducing each engine's ranks first gives 0 in blocks, and 2 round robin.
  const VALUES = [1e8, 1, -1e8, 1];

  test.each([
    ["an engine each", APART],
    ["round robin", ["host0", "host1", "host0", "host1"]],
    ["in blocks", ["host0", "host0", "host1", "host1"]],
    ["hosts and DPUs", ["dpu1", "host0 on-host", "dpu0", "host1"]],
    ["one engine", ["host0", "dpu0", "host0", "host0"]],
  ])("at any size, offset and arrival order: %s", async (_, locations) => {
    const testClients = new TestClients(lab(), 4 * 2 ** 20);
    const members = await testClients.join(locations, { reproducible: true });
    for (const [index, count] of [1, 33, 2048, 2049, 8193, 65_537, 300_001].entries()) {
      testClients.reset();
      const arrays = members.map(({ allocated }, rank) => {
        const { buffer, byteOffset } = allocated(4 * count + 64);
        return new Float32Array(buffer, byteOffset + 4 * (index + rank), count).fill(VALUES[rank]);
      });
      await arriving(ORDERS[index % ORDERS.length], (rank) => members[rank].group.allreduce(arrays[rank]));
      expect(arrays.map((array) => sameBits(array, new Float32Array(count).fill(1)))).not.toContain(false);
    }
  });

  test("whether the call or the group asks for it", async () => {
    const testClients = new TestClients(lab());
    const inputs = VALUES.map((value) => Float32Array.of(value));
    for (const reproducible of [true, false]) {
      const members = await testClients.join(["host0", "host1", "host0", "host1"], { reproducible: !reproducible });
      expect([...(await allreduce(members, inputs, { reproducible }))]).toEqual([reproducible ? 1 : 2]);
    }
  });
});
