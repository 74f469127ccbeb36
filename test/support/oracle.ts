// What a reduction must give, by docs/users/numerics.md: a serial reduction that shares no code with the product.
import type { DataType, ReduceOp, TypedArray } from "../../clients/typescript/types.js";

export const ARRAYS = {
  i8: Int8Array,
  i16: Int16Array,
  i32: Int32Array,
  i64: BigInt64Array,
  u8: Uint8Array,
  u16: Uint16Array,
  u32: Uint32Array,
  u64: BigUint64Array,
  f16: Uint16Array,
  bf16: Uint16Array,
  f32: Float32Array,
  f64: Float64Array,
};
export const FRACTION_BITS: Partial<Record<DataType, number>> = { f16: 10, bf16: 7, f32: 23, f64: 52 };
export const TYPES = Object.keys(ARRAYS) as DataType[];

export interface Reduction {
  type: DataType;
  op: ReduceOp;
}
type Value = number | bigint;

export const isFloat = (type: DataType) => type in FRACTION_BITS;
/** The bytes of an element while it is reduced. */
export function accumulatorWidth({ type, op }: Reduction): number {
  const raw = ARRAYS[type].BYTES_PER_ELEMENT;
  return isNarrowFloat(type) || (op === "average" && !isFloat(type)) ? Math.max(4, 2 * raw) : raw;
}

export const isNarrowFloat = (type: DataType) => isFloat(type) && ARRAYS[type].BYTES_PER_ELEMENT < 4;
/** These need an even count. */
export const isPairOp = (op: ReduceOp) => op === "minloc" || op === "maxloc";
export const bytesOf = (array: TypedArray) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

export function opsOf(type: DataType): ReduceOp[] {
  const ops: ReduceOp[] = ["sum", "product", "min", "max", "average", "minloc", "maxloc"];
  return isFloat(type) ? ops : [...ops, "band", "bor", "bxor", "land", "lor", "lxor"];
}

/** Every valid pair of type and op. */
export const REDUCTIONS: Reduction[] = TYPES.flatMap((type) => opsOf(type).map((op) => ({ type, op })));

/** As in IEEE 754. `step` is the gap between subnormals, and the last three are bit patterns. */
function layoutOf(type: DataType) {
  const [bits, fractionBits] = [8 * ARRAYS[type].BYTES_PER_ELEMENT, FRACTION_BITS[type]!];
  const exponentBits = bits - 1 - fractionBits;
  const infinity = (2 ** exponentBits - 1) << fractionBits;
  const step = 2 ** (2 - 2 ** (exponentBits - 1) - fractionBits);
  return { fractionBits, step, signBit: 2 ** (bits - 1), infinity, nan: infinity + 2 ** (fractionBits - 1) };
}

function fromNarrow(type: DataType, bits: number): number {
  const { fractionBits, step, signBit, infinity } = layoutOf(type);
  const sign = bits >= signBit ? -1 : 1;
  const magnitude = bits % signBit;
  if (magnitude >= infinity) return magnitude === infinity ? sign * Infinity : NaN;
  const doublings = Math.max(0, (magnitude >> fractionBits) - 1);
  return sign * (magnitude - (doublings << fractionBits)) * step * 2 ** doublings;
}

function toNarrow(type: DataType, value: number): number {
  const { fractionBits, step, signBit, infinity, nan } = layoutOf(type);
  if (Number.isNaN(value)) return nan;
  const sign = value < 0 || Object.is(value, -0) ? signBit : 0;
  let steps = Math.abs(value) / step;
  if (steps === Infinity) return sign + infinity;
  let doublings = 0;
  for (; steps >= 2 << fractionBits; doublings++) steps /= 2;
  const nearestEven = steps % 2 === 0.5 ? Math.floor(steps) : Math.round(steps);
  return sign + Math.min(infinity, (doublings << fractionBits) + nearestEven);
}

function wrap(type: DataType, value: bigint): bigint {
  const bits = 8 * ARRAYS[type].BYTES_PER_ELEMENT;
  return type.startsWith("i") ? BigInt.asIntN(bits, value) : BigInt.asUintN(bits, value);
}

/** Integers wrap, floats round to nearest even, and NaN is the canonical one. */
export function encode(type: DataType, values: readonly Value[]): TypedArray {
  if (isNarrowFloat(type)) return new ARRAYS[type](values.map((value) => toNarrow(type, Number(value))));
  if (type === "i64" || type === "u64") return new ARRAYS[type](values.map(BigInt));
  if (!isFloat(type)) return new ARRAYS[type](values.map((value) => Number(wrap(type, BigInt(value)))));
  const floats = new ARRAYS[type](values.map(Number));
  // JavaScript may store any NaN it likes.
  const view = new DataView(floats.buffer);
  values.forEach((value, i) => {
    if (!Number.isNaN(value)) return;
    if (type === "f32") view.setUint32(4 * i, 0x7fc00000, true);
    else view.setBigUint64(8 * i, 0x7ff8000000000000n, true);
  });
  return floats;
}

/** Numbers for floats, and bigints for integers. */
export function decode(type: DataType, array: TypedArray): Value[] {
  const values = Array.from<Value>(array);
  if (isNarrowFloat(type)) return values.map((bits) => fromNarrow(type, Number(bits)));
  return isFloat(type) ? values : values.map(BigInt);
}

/** One array for each rank. They are finite, and suit the op: zeros for logic, ties for minloc, products in range. */
export function randomInputs(options: Reduction & { ranks: number; count: number; seed?: number }): TypedArray[] {
  const { type, op, ranks, count, seed = 1 } = options;
  let state = BigInt(seed);
  // Knuth's 64-bit linear congruential generator, of which the high half is good.
  const word = () => (state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n)) >> 32n;
  const bits = () => (word() << 32n) | word();
  const uniform = () => Number(bits()) / 2 ** 63 - 1;
  const element = (_: unknown, i: number): Value => {
    if (isPairOp(op)) return i % 2 ? word() % 100n : (word() % 5n) - 2n;
    if (isFloat(type)) return Math.sign(uniform()) * 2 ** (uniform() * (op === "product" ? 8 / ranks : 6));
    if (op === "land" || op === "lor" || op === "lxor") {
      const exception = word() % BigInt(ranks + 1) === 0n;
      return exception === (op === "land") ? 0n : bits();
    }
    // Even factors soon wrap a product to zero.
    return op === "product" ? bits() | 1n : bits();
  };
  return Array.from({ length: ranks }, () => encode(type, Array.from({ length: count }, element)));
}

// Math.min and Math.max already propagate NaN, and put -0 below +0.
const min = (a: Value, b: Value) => (typeof a === "bigint" ? (a < b ? a : b) : Math.min(a, b as number));
const max = (a: Value, b: Value) => (typeof a === "bigint" ? (a > b ? a : b) : Math.max(a, b as number));

// For minloc and maxloc, -0 equals +0 and a NaN equals a NaN.
const ties = (a: Value, b: Value) => a === b || Object.is(a, b);

function reduceIntegers(values: bigint[], { type, op }: Reduction): bigint {
  const truths = values.filter((value) => value !== 0n).length;
  if (op === "land") return BigInt(truths === values.length);
  if (op === "lor") return BigInt(truths > 0);
  if (op === "lxor") return BigInt(truths % 2);
  if (op === "band") return values.reduce((a, b) => a & b);
  if (op === "bor") return values.reduce((a, b) => a | b);
  if (op === "bxor") return values.reduce((a, b) => a ^ b);
  if (op === "average") return values.reduce((a, b) => a + b) / BigInt(values.length);
  return values.reduce((a, b) => wrap(type, op === "product" ? a * b : a + b));
}

// Rounding an f64 sum, product or quotient of f32 gives the correctly rounded f32.
function reduceFloats(values: number[], { type, op }: Reduction): number {
  const round = type === "f64" ? Number : Math.fround;
  const total = values.reduce((a, b) => round(op === "product" ? a * b : a + b));
  return op === "average" ? round(total / values.length) : total;
}

/** The result of reducing `inputs` in rank order. */
export function serialReduce(inputs: readonly TypedArray[], reduction: Reduction): TypedArray {
  const { type, op } = reduction;
  // Nothing is reduced, so even a NaN's payload stays.
  if (inputs.length === 1 && (type === "f32" || type === "f64")) return inputs[0].slice();
  const rows = inputs.map((input) => decode(type, input));
  const column = (i: number) => rows.map((row) => row[i]);
  const best = (i: number) => column(i).reduce(op.startsWith("min") ? min : max);
  const result = (i: number): Value => {
    if (isPairOp(op) && i % 2) {
      const winner = best(i - 1);
      const indices = column(i).filter((_, rank) => ties(rows[rank][i - 1], winner));
      return indices.reduce(min);
    }
    if (isPairOp(op) || op === "min" || op === "max") return best(i);
    return isFloat(type)
      ? reduceFloats(column(i) as number[], reduction)
      : reduceIntegers(column(i) as bigint[], reduction);
  };
  return encode(type, [...rows[0].keys()].map(result));
}

/** How far two reduction orders may differ: each is within the bound of docs/users/numerics.md, so twice that. */
function tolerance(values: number[], expected: number, { type, op }: Reduction): number {
  const error = values.length * (type === "f64" ? 2 ** -53 : 2 ** -24);
  const magnitude = values.map(Math.abs).reduce((a, b) => (op === "product" ? a * b : a + b));
  const orderError = ((error / (1 - error)) * magnitude) / (op === "average" ? values.length : 1);
  if (!isNarrowFloat(type)) return 2 * orderError;
  const { fractionBits, step } = layoutOf(type);
  return 2 * orderError + Math.max(step, (Math.abs(expected) + 2 * orderError) / 2 ** fractionBits);
}

/**
 * Throws unless `actual` is the reduction of `inputs`, to the bit. Only finite float sums, products and averages may
 * differ, by as much as another reduction order explains, and only if the call is not `reproducible`.
 */
export function assertReduced(
  actual: TypedArray,
  inputs: readonly TypedArray[],
  reduction: Reduction & { reproducible?: boolean },
): void {
  const { type, op, reproducible } = reduction;
  const expected = serialReduce(inputs, reduction);
  if (Buffer.compare(bytesOf(actual), bytesOf(expected)) === 0) return;
  const subject = `${type} ${op} of ${inputs.length} ranks and ${expected.length} elements`;
  if (actual.byteLength !== expected.byteLength) throw new Error(`${subject}: got ${actual.byteLength} bytes`);

  // Two ranks have only one order.
  const orderMatters = isFloat(type) && ["sum", "product", "average"].includes(op) && inputs.length > 2;
  const [got, wanted, ...rows] = [actual, expected, ...inputs].map((array) => decode(type, array));
  const sameBits = (i: number) => Object.is(actual[i], expected[i]) && !Number.isNaN(actual[i]);
  const hex = (array: TypedArray, i: number) =>
    Buffer.from(bytesOf(array.subarray(i, i + 1)))
      .reverse()
      .toString("hex");
  for (let i = 0; i < expected.length; i++) {
    if (sameBits(i) || hex(actual, i) === hex(expected, i)) continue;
    const values = rows.map((row) => row[i]);
    if (orderMatters && !reproducible && Number.isFinite(wanted[i])) {
      const distance = Math.abs(Number(got[i]) - Number(wanted[i]));
      if (distance <= tolerance(values as number[], Number(wanted[i]), reduction)) continue;
    }
    throw new Error(
      `${subject}: element ${i} is ${got[i]} (0x${hex(actual, i)}), not ${wanted[i]} (0x${hex(expected, i)}); ` +
        `the ranks gave ${values.slice(0, 16).join(", ")}`,
    );
  }
}
