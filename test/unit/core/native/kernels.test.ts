import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { finish, reduce, widen } from "../../../../core/native/kernels.js";
import { DataType, ReduceOp } from "../../../../proto/gen/offramp/v1/common.js";
import { edgeInputs, everyHalf, roundingEdges } from "../../../support/edge-values.js";
import {
  ARRAYS,
  REDUCTIONS,
  TYPES,
  accumulatorWidth,
  assertReduced,
  bytesOf,
  decode,
  encode,
  isFloat,
  isPairOp,
  randomInputs,
  serialReduce,
} from "../../../support/oracle.js";

const GUARD = Buffer.alloc(64, 0xa5);
const wire = (names, name) => names[name.toUpperCase()];

/** Reduces as an engine does: each group of ranks in order, then the groups' partial results. */
function runKernels(groups, { type, op }, offset = 0) {
  const { length: count, byteLength } = groups[0][0];
  const [dataType, reduceOp] = [wire(DataType, type), wire(ReduceOp, op)];
  const checks: (() => boolean)[] = [];
  const place = (input, bytes, at) => {
    const memory = Buffer.alloc(at + bytes + GUARD.length, GUARD);
    memory.set(bytesOf(input), at);
    checks.push(() => GUARD.equals(memory.subarray(at + bytes)) && GUARD.compare(memory, 0, at, 0, at) === 0);
    return memory.subarray(at);
  };
  const [total, ...partials] = groups.map(([first, ...rest]) => {
    const slot = place(first, count * accumulatorWidth({ type, op }), offset);
    widen(slot, count, dataType, reduceOp);
    for (const input of rest) {
      const source = place(input, byteLength, (3 * offset) % 32);
      reduce(slot, source, count, dataType, reduceOp, false);
      checks.push(() => source.compare(bytesOf(input), 0, byteLength, 0, byteLength) === 0);
    }
    return slot;
  });
  for (const partial of partials) reduce(total, partial, count, dataType, reduceOp, true);
  finish(total, count, dataType, reduceOp, groups.flat().length);
  expect(checks.filter((intact) => !intact()).length, "stray writes").toBe(0);
  return new ARRAYS[type](Uint8Array.from(total.subarray(0, byteLength)).buffer);
}

function expectRankOrder(inputs, reduction, offset = 0) {
  assertReduced(runKernels([inputs], reduction, offset), inputs, { ...reduction, reproducible: true });
}

describe.each(REDUCTIONS)("$type $op", (reduction) => {
  const { type, op } = reduction;
  const unit = isPairOp(op) ? 2 : 1;

  test("matches the serial reduction at counts round the vector widths, at any alignment", () => {
    for (const units of [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257]) {
      const inputs = randomInputs({ ...reduction, ranks: 1 + (units % 5), count: units * unit, seed: units });
      expectRankOrder(inputs, reduction, units % 32);
    }
  });

  test("is right on edge values, either way round, and for one rank", () => {
    const [a, b] = edgeInputs(type, op);
    for (const inputs of [[a, b], [b, a], [a]]) expectRankOrder(inputs, reduction);
    assertReduced(runKernels([[a], [b]], reduction), [a, b], reduction);
  });

  test("is right on arbitrary bits", () => {
    const bytes = 38 * ARRAYS[type].BYTES_PER_ELEMENT;
    const input = fc.uint8Array({ minLength: bytes, maxLength: bytes }).map(({ buffer }) => new ARRAYS[type](buffer));
    const inputs = fc.array(fc.noBias(input), { minLength: 1, maxLength: 4 });
    fc.assert(
      fc.property(inputs, fc.nat(31), (inputs, offset) => expectRankOrder(inputs, reduction, offset)),
      { seed: 1, numRuns: 15 },
    );
  });

  test("stays within the bound when partial results are combined", () => {
    const inputs = randomInputs({ ...reduction, ranks: 7, count: 150 });
    const groups = [inputs.slice(4), inputs.slice(0, 1), inputs.slice(1, 4)];
    assertReduced(runKernels(groups, reduction, 1), inputs, reduction);
  });
});

describe.each(["f16", "bf16"] as const)("%s", (type) => {
  test("every pattern widens exactly", () => {
    const slot = new Float32Array(2 ** 16);
    bytesOf(slot).set(bytesOf(everyHalf()));
    widen(bytesOf(slot), slot.length, wire(DataType, type), ReduceOp.SUM);
    expect(decode(type, everyHalf()).findIndex((value, i) => !Object.is(value, slot[i]))).toBe(-1);
  });

  test("every pattern survives the round trip, and reduces as a source", () => {
    const shuffled = everyHalf().map((bits) => bits * 40503);
    expectRankOrder([everyHalf()], { type, op: "sum" });
    expectRankOrder([shuffled, everyHalf()], { type, op: "sum" });
  });

  test("finish rounds to nearest even", () => {
    const slot = roundingEdges();
    const expected = encode(type, [...slot]);
    finish(bytesOf(slot), slot.length, wire(DataType, type), ReduceOp.SUM, 2);
    const rounded = new Uint16Array(slot.buffer);
    expect(expected.findIndex((bits, i) => bits !== rounded[i])).toBe(-1);
  });
});

test.each(TYPES.filter((type) => !isFloat(type)))("an average of %s is exact, toward zero, for any ranks", (type) => {
  const edges = decode(type, edgeInputs(type, "average")[1].subarray(0, 11)) as bigint[];
  // One rank's values are off by one, so that the sums lie on and beside multiples of the ranks.
  const usual = encode(
    type,
    edges.flatMap((edge) => [edge, edge, edge]),
  );
  const odd = encode(
    type,
    edges.flatMap((edge) => [edge - 1n, edge, edge + 1n]),
  );
  for (const ranks of [2, 3, 7, 127, 128, 255, 256, 257, 4095, 4096]) {
    expectRankOrder([odd, ...Array(ranks - 1).fill(usual)], { type, op: "average" });
  }
});

// prettier-ignore
test.each([
  ["bf16", "sum", [256, 1, 1], 258],
  ["bf16", "sum", [1, 256, 1], 258],
  ["bf16", "sum", [1, 1, 256], 258],
  ["f16", "average", [60000, 60000], 60000],
  ["i32", "average", [-1, -2], -1n],
  ["i8", "average", [100, 100], 100n],
  ["u64", "min", [0n, 2n ** 64n - 1n], 0n],
  ["i64", "sum", [2n ** 53n, 1n], 2n ** 53n + 1n],
  ["i16", "sum", [16384, 16384], -32768n],
  ["u8", "land", [2, 4], 1n],
  ["i32", "lxor", [-7], 1n],
  ["f32", "sum", [1e8, 1, -1e8, 1], 1],
  ["f32", "sum", [2 ** -149, 2 ** -149], 2 ** -148],
  ["f32", "sum", [Infinity, -Infinity], NaN],
  ["f32", "min", [NaN, 1, 2], NaN],
  ["f64", "max", [1, NaN, 2], NaN],
  ["f16", "max", [1, Infinity, NaN], NaN],
  ["f32", "min", [0, -0], -0],
  ["f32", "max", [-0, 0], 0],
  ["i32", "minloc", [[5, 0], [3, 9], [3, 4]], [3n, 4n]],
  ["f64", "maxloc", [[9, 0], [NaN, 7], [NaN, 2]], [NaN, 2]],
  ["f32", "minloc", [[0, 0], [-0, 1]], [-0, 0]],
  ["f64", "maxloc", [[-0, 0], [0, 1]], [0, 0]],
  ["f16", "minloc", [[1, 0], [-0, 5], [0, 2]], [-0, 2]],
  ["bf16", "maxloc", [[0, 5], [-1, 0], [-0, 2]], [0, 2]],
] as const)("%s %s of %s is %s", (type, op, values, expected) => {
  for (const count of [1, 8, 33]) {
    const repeated = (value) => Array(count).fill(value).flat();
    const inputs = values.map((value) => encode(type, repeated(value)));
    expect(decode(type, runKernels([inputs], { type, op }))).toEqual(repeated(expected));
    expect(decode(type, serialReduce(inputs, { type, op }))).toEqual(repeated(expected));
  }
});

test("an unspecified op is a sum, and shared memory works", () => {
  const memory = new Int32Array(new SharedArrayBuffer(8)).fill(3);
  reduce(bytesOf(memory), bytesOf(memory.subarray(1)), 1, DataType.I32, ReduceOp.UNSPECIFIED, false);
  expect([...memory]).toEqual([6, 3]);
});

describe("bad arguments are refused, and change nothing", () => {
  const { F16, F32, I8 } = DataType;
  const { SUM, BAND, MINLOC } = ReduceOp;
  const [a, b] = [new Uint8Array(16).fill(1), new Uint8Array(16).fill(2)];
  const detached = new Uint8Array(16);
  structuredClone(detached.buffer, { transfer: [detached.buffer] });

  test.each<[string, (...values: any[]) => void, unknown[]]>([
    ["slot holds 16 bytes, and the count needs 20", widen, [a, 5, F16, SUM]],
    ["slot holds 16 bytes, and the count needs 20", widen, [a, 5, I8, ReduceOp.AVERAGE]],
    ["slot holds 16 bytes, and the count needs 20", finish, [a, 5, F16, SUM, 2]],
    ["accumulator holds 16 bytes, and the count needs 20", reduce, [a, b, 5, F16, SUM, false]],
    ["source holds 7 bytes, and the count needs 8", reduce, [a, b.subarray(9), 4, F16, SUM, false]],
    ["source holds 8 bytes, and the count needs 16", reduce, [a, b.subarray(8), 4, F16, SUM, true]],
    ["source holds 0 bytes", reduce, [a, detached, 4, F32, SUM, false]],
    ["the count needs 4294967296", reduce, [a, b, 2 ** 30, F32, SUM, false]],
    ["accumulator and source overlap", reduce, [a, a.subarray(7), 2, F32, SUM, false]],
    ["accumulator and source overlap", reduce, [a.subarray(7), a, 2, F32, SUM, false]],
    ["accumulator must be a Uint8Array", reduce, [new Float32Array(16), b, 1, F32, SUM, false]],
    ["source must be a Uint8Array", reduce, [a, null, 1, F32, SUM, false]],
    ["count must be an integer from 0 to 4294967295, not -1", widen, [a, -1, F16]],
    ["not 1.5", widen, [a, 1.5, F16]],
    ["not NaN", widen, [a, NaN, F16]],
    ["not 4294967297", widen, [a, 2 ** 32 + 1, F16]],
    ["count must be a number", reduce, []],
    [`type must be an integer from 1 to ${TYPES.length}, not 0`, widen, [a, 1, DataType.UNSPECIFIED]],
    [
      `type must be an integer from 1 to ${TYPES.length}, not ${TYPES.length + 1}`,
      reduce,
      [a, b, 1, TYPES.length + 1, SUM, false],
    ],
    ["op must be an integer from 0 to 13, not 14", reduce, [a, b, 1, I8, 14, false]],
    ["need an integer type", reduce, [a, b, 1, F32, BAND, false]],
    ["need an even count, not 3", reduce, [a, b, 3, I8, MINLOC, false]],
    ["partial must be a boolean", reduce, [a, b, 1, I8, SUM]],
    ["ranks must be an integer from 1", finish, [a, 1, I8, ReduceOp.AVERAGE, 0]],
  ])("%s", (message, kernel, values) => {
    expect(() => kernel(...values)).toThrow(message);
    expect([new Set(a), new Set(b)]).toEqual([new Set([1]), new Set([2])]);
  });
});
