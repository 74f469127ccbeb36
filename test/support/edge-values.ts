// Inputs where arithmetic goes wrong: limits, zeros, subnormals, infinities and NaNs of every kind.
import type { DataType, ReduceOp, TypedArray } from "../../clients/typescript/types.js";
import { ARRAYS, FRACTION_BITS, bytesOf, encode, isFloat, isPairOp } from "./oracle.js";

export function fromBits(type: DataType, patterns: bigint[]): TypedArray {
  const unsigned = `u${8 * ARRAYS[type].BYTES_PER_ELEMENT}` as DataType;
  return new ARRAYS[type](bytesOf(encode(unsigned, patterns)).slice().buffer);
}

function edgePatterns(type: DataType): bigint[] {
  const width = BigInt(8 * ARRAYS[type].BYTES_PER_ELEMENT);
  const sign = 1n << (width - 1n);
  if (!isFloat(type)) return [0n, 1n, 2n, 3n, -1n, -2n, sign, sign - 1n, sign + 1n, sign / 2n, 1n << (width / 2n)];
  const normal = 1n << BigInt(FRACTION_BITS[type]!);
  const infinity = sign - normal;
  const one = sign / 2n - normal;
  const finite = [0n, 1n, 3n, normal - 1n, normal, one - normal, one, one + 1n, infinity - 1n];
  const nans = [infinity + 1n, infinity + normal / 2n, sign - 1n];
  return [...finite, infinity, ...nans].flatMap((bits) => [bits, bits | sign]);
}

/** Two ranks' inputs, in which every edge meets every other. For pairs, indices too are below, equal, above and odd. */
export function edgeInputs(type: DataType, op: ReduceOp): TypedArray[] {
  const edges = edgePatterns(type);
  const meetings = edges.flatMap((a) => edges.map((b) => [a, b]));
  const indices = (i: number) => [[1n, 2n], [2n, 2n], [2n, 1n], meetings[(7 * i) % meetings.length]];
  const columns = isPairOp(op) ? meetings.flatMap((values, i) => indices(i).flatMap((at) => [values, at])) : meetings;
  const row = (rank: number) => columns.map((column) => column[rank]);
  return [fromBits(type, row(0)), fromBits(type, row(1))];
}

export const everyHalf = () => Uint16Array.from({ length: 2 ** 16 }, (_, bits) => bits);

/** Every f32 exponent, with fractions at, just below and just above each place where an f16 or bf16 can tie. */
export function roundingEdges(): Float32Array {
  const fractions = new Set([0]);
  for (let tie = 1 << 12; tie <= 1 << 23; tie *= 2) {
    for (const fraction of [tie, 3 * tie, -tie, -3 * tie]) for (const by of [-1, 0, 1]) fractions.add(fraction + by);
  }
  const tops = Array.from({ length: 512 }, (_, signAndExponent) => signAndExponent << 23);
  const patterns = tops.flatMap((top) => [...fractions].map((fraction) => top | (fraction & 0x7fffff)));
  return new Float32Array(Uint32Array.from(patterns).buffer);
}
