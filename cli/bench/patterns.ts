// The benchmark's data. Each rank's input repeats a pseudo-random pattern of its own, so a result of any size can be
// checked in full against one period, worked out here in plain JavaScript. The values are small whole numbers: every
// type holds them, and every order of reducing gives the same bits.
import { DATATYPES } from "../../common/calls/gen/tables.js";
import type { DataType, ReduceOp, TypedArray, TypedArrayConstructor } from "../../clients/typescript/types.js";

/**
 * The period in elements. It is twice a prime, which keeps (value, index) pairs whole and exposes a misplaced chunk.
 */
const PERIOD = 2 * 2053;

export const arrayOf = (type: DataType): TypedArrayConstructor<TypedArray> => DATATYPES[type].array;

const REDUCTIONS: Record<Exclude<ReduceOp, "minloc" | "maxloc">, (values: number[]) => number> = {
  sum: (values) => values.reduce((a, b) => a + b),
  average: (values) => values.reduce((a, b) => a + b),
  product: (values) => values.reduce((a, b) => a * b),
  min: (values) => Math.min(...values),
  max: (values) => Math.max(...values),
  band: (values) => values.reduce((a, b) => a & b),
  bor: (values) => values.reduce((a, b) => a | b),
  bxor: (values) => values.reduce((a, b) => a ^ b),
  land: (values) => Number(values.every(Boolean)),
  lor: (values) => Number(values.some(Boolean)),
  lxor: (values) => values.filter(Boolean).length % 2,
};

export const isPairOp = (op?: ReduceOp): op is "minloc" | "maxloc" => op === "minloc" || op === "maxloc";
export const REDUCE_OPS = [...Object.keys(REDUCTIONS), "minloc", "maxloc"] as ReduceOp[];
export const isFloat = (type: DataType): boolean => DATATYPES[type].kind === "float";
export const bytesOf = (array: TypedArray): Uint8Array =>
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

/** Rounds to nearest even. It handles only zero and positive normal values, which is all that patterns hold. */
function toNarrowFloat(type: DataType, value: number): number {
  if (value === 0) return 0;
  const { bytes, fractionBits } = DATATYPES[type];
  const exponentBits = 8 * bytes - 1 - fractionBits;
  const [dropped, biasChange] = [23 - fractionBits, 128 - 2 ** (exponentBits - 1)];
  const bits = new Uint32Array(Float32Array.of(value).buffer)[0]! - (biasChange << 23);
  return (bits + (1 << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

function encode(type: DataType, values: readonly number[]): TypedArray {
  const { bytes } = DATATYPES[type];
  const array = new (arrayOf(type))(new ArrayBuffer(values.length * bytes));
  values.forEach((value, index) => {
    if (isFloat(type)) array[index] = bytes < 4 ? toNarrowFloat(type, value) : value;
    else array[index] = bytes === 8 ? BigInt(value) : value;
  });
  return array;
}

function noise(rank: number, index: number): number {
  let mixed = Math.imul(rank * PERIOD + index + 1, 0x9e3779b1);
  mixed = Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b);
  return (mixed ^ (mixed >>> 13)) >>> 8;
}

export interface Data {
  readonly type: DataType;
  /** Unset if nothing is reduced. */
  readonly op?: ReduceOp;
  /** The number of ranks. */
  readonly size: number;
}

/**
 * Values are below 16, so the largest group's sum fits an f16. In a product, at most four ranks have a factor above 1.
 */
function valueOf({ type, op, size }: Data, rank: number, index: number): number {
  const exactBelow = isFloat(type) ? 2 ** (DATATYPES[type].fractionBits + 1) : Infinity;
  if (op !== "product") return noise(rank, index) % Math.min(16, exactBelow);
  return (rank + index) % Math.ceil(size / 4) === 0 ? 1 + (noise(rank, index) % 3) : 1;
}

const period = (type: DataType, element: (index: number) => number): TypedArray =>
  encode(
    type,
    Array.from({ length: PERIOD }, (_, index) => element(index)),
  );

export const inputPattern = (data: Data, rank: number): TypedArray =>
  period(data.type, (index) => valueOf(data, rank, index));

/** The pattern that reducing the inputs of `ranks` gives. */
export function resultPattern(data: Data, ranks: readonly number[]): TypedArray {
  const { type, op } = data;
  if (op === undefined) return inputPattern(data, ranks[0]!);
  const column = (index: number): number[] => ranks.map((rank) => valueOf(data, rank, index));
  return period(type, (index) => {
    if (isPairOp(op)) {
      const values = column(index - (index % 2));
      const best = REDUCTIONS[op === "minloc" ? "min" : "max"](values);
      return index % 2 === 0 ? best : REDUCTIONS.min(column(index).filter((_, row) => values[row] === best));
    }
    const total = REDUCTIONS[op](column(index));
    if (op !== "average") return total;
    return isFloat(type) ? total / ranks.length : Math.trunc(total / ranks.length);
  });
}

/**
 * Cuts `array` at period boundaries, and yields each part with its expected bytes. `array` starts at element `offset`.
 */
function* periodsOf(
  array: TypedArray,
  pattern: TypedArray,
  offset: number,
): Generator<[number, Uint8Array, Uint8Array]> {
  for (let at = 0; at < array.length;) {
    const phase = (offset + at) % PERIOD;
    const length = Math.min(PERIOD - phase, array.length - at);
    yield [at, bytesOf(array.subarray(at, at + length)), bytesOf(pattern.subarray(phase, phase + length))];
    at += length;
  }
}

export function fill(array: TypedArray, pattern: TypedArray): void {
  for (const [, target, source] of periodsOf(array, pattern, 0)) target.set(source);
}

/**
 * Finds the first element of `array` that differs from `pattern`. `array` starts at element `offset` of the pattern.
 */
export function firstDifference(
  array: TypedArray,
  pattern: TypedArray,
  offset: number,
): { index: number; expected: number | bigint } | undefined {
  for (const [at, actual, expected] of periodsOf(array, pattern, offset)) {
    if (Buffer.compare(actual, expected) === 0) continue;
    const byte = actual.findIndex((value, index) => value !== expected[index]);
    const index = at + Math.floor(byte / array.BYTES_PER_ELEMENT);
    return { index, expected: pattern[(offset + index) % PERIOD]! };
  }
  return undefined;
}
