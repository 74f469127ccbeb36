// What each collective must leave in each rank's arrays, by docs/clients/api.md. It shares no code with the product.
import type { CollectiveOptions, DataType, ReduceOp, TypedArray } from "../../clients/typescript/index.js";
import { ARRAYS, assertReduced, bytesOf, randomInputs, type Reduction } from "./oracle.js";

export type Name = keyof CollectiveOptions;
export const REDUCING: Name[] = ["allreduce", "reduce", "reduceScatter", "scan", "exscan"];
export const NAMES: Name[] = [...REDUCING, "broadcast", "allgather", "gather", "scatter", "alltoall"];

/** One collective, as all its ranks see it. */
export interface Spec {
  name: Name;
  type: DataType;
  op?: ReduceOp;
  root?: number;
  reproducible?: boolean;
  algorithm?: string;
  /** The elements of the vector, or of each block. */
  count: number;
  /** Uneven blocks, in place of `count`. */
  counts?: number[];
  /** An uneven alltoall: `matrix[from][to]`. */
  matrix?: number[][];
  seed: number;
}

/** One rank's share of it. */
export interface Part {
  type: DataType;
  options: object;
  input?: TypedArray;
  /** The result is the reduction of these, if there is a `reduction`, and else they are its pieces in order. */
  sources?: TypedArray[];
  reduction?: Reduction & { reproducible?: boolean };
  /** In elements. Unset if the rank cannot work in place. */
  inPlace?: { length: number; inputAt?: number; resultAt?: number };
}

const range = (length: number) => Array.from({ length }, (_, index) => index);
const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);

/** Any bits at all, by Marsaglia's xorshift. */
export function noise(type: DataType, count: number, seed: number): TypedArray {
  const words = new Int32Array(Math.ceil((count * ARRAYS[type].BYTES_PER_ELEMENT) / 4));
  for (let index = 0, state = Math.imul(seed + 1, 0x9e3779b1) | 1; index < words.length; index++) {
    state ^= state << 13;
    state ^= state >>> 17;
    words[index] = state ^= state << 5;
  }
  return new ARRAYS[type](words.buffer, 0, count);
}

// The oracle is slow, so the inputs of reductions repeat. The period is even, for pairs, and no chunk is a multiple.
const PERIOD = 2 * 53;
const patterns = new Map<string, TypedArray[]>();

export function reducible(reduction: Reduction, ranks: number, count: number, seed = 0): TypedArray[] {
  const key = `${reduction.type} ${reduction.op} ${ranks}`;
  if (!patterns.has(key)) patterns.set(key, randomInputs({ ...reduction, ranks, count: PERIOD }));
  const phase = (2 * seed) % PERIOD;
  return patterns.get(key)!.map((pattern) => {
    const repeated = new ARRAYS[reduction.type](phase + count);
    Buffer.from(repeated.buffer).fill(bytesOf(pattern));
    return repeated.subarray(phase);
  });
}

export const sameBits = (a: TypedArray, b: TypedArray) => Buffer.compare(bytesOf(a), bytesOf(b)) === 0;

/** For inputs from `reducible`: asks the oracle about every period that differs from the one before it. */
export function assertReducedPeriodic(
  actual: TypedArray,
  inputs: TypedArray[],
  reduction: NonNullable<Part["reduction"]>,
) {
  if (actual.length !== inputs[0].length) throw new Error(`${actual.length} elements, not ${inputs[0].length}`);
  const repeats = (start: number, end: number) =>
    start > 0 && sameBits(actual.subarray(start, end), actual.subarray(start - PERIOD, end - PERIOD));
  const check = (start: number, periods: number) => {
    const end = Math.min(start + periods * PERIOD, actual.length);
    if (start >= end || repeats(start, end)) return;
    if (periods > 1) return [0, periods / 2].forEach((at) => check(start + at * PERIOD, periods / 2));
    const rows = inputs.map((input) => input.subarray(start, end));
    assertReduced(actual.subarray(start, end), rows, reduction);
  };
  check(0, 2 ** 30);
}

/** Indexed by rank. */
export function modelOf(spec: Spec, size: number): Part[] {
  const { name, type, op = "sum", root = 0, reproducible, algorithm, count, matrix, seed } = spec;
  const ranks = range(size);
  const counts = spec.counts ?? ranks.map(() => count);
  const total = sum(counts);
  const blockOf = (all: TypedArray, rank: number, lengths = counts) =>
    all.subarray(sum(lengths.slice(0, rank)), sum(lengths.slice(0, rank + 1)));
  const sendsOf = (rank: number) => matrix?.[rank] ?? counts;
  const reduction = REDUCING.includes(name) ? { type, op, reproducible } : undefined;
  const lengthOf = (rank: number) =>
    ({ reduceScatter: total, scatter: total, allgather: counts[rank], gather: counts[rank] })[name as string] ??
    (name === "alltoall" ? sum(sendsOf(rank)) : count);
  const inputs = reduction
    ? reducible(reduction, size, lengthOf(0), seed)
    : ranks.map((rank) => noise(type, lengthOf(rank), seed * size + rank));

  const partOf = (rank: number): Partial<Part> => {
    const input = inputs[rank];
    const isRoot = rank === root;
    const whole = { length: input.length };
    const own = sum(counts.slice(0, rank));
    const gathered = { input, sources: inputs, inPlace: { length: total, inputAt: own } };
    switch (name) {
      case "allreduce":
        return { input, sources: inputs, inPlace: whole };
      case "reduce":
        return { input, sources: isRoot ? inputs : undefined, inPlace: whole };
      case "scan":
        return { input, sources: inputs.slice(0, rank + 1), inPlace: whole };
      case "exscan":
        return { input, sources: rank > 0 ? inputs.slice(0, rank) : undefined, inPlace: whole };
      case "reduceScatter":
        return { input, sources: inputs.map((all) => blockOf(all, rank)), inPlace: { ...whole, resultAt: own } };
      case "broadcast":
        return { input: isRoot ? input : undefined, sources: [inputs[root]], inPlace: whole };
      case "allgather":
        return gathered;
      case "gather":
        return isRoot ? gathered : { input, inPlace: whole };
      case "scatter": {
        const sources = [blockOf(inputs[root], rank)];
        if (isRoot) return { input, sources, inPlace: { ...whole, resultAt: own } };
        return { sources, inPlace: { length: counts[rank] } };
      }
      case "alltoall": {
        const sources = ranks.map((from) => blockOf(inputs[from], rank, sendsOf(from)));
        const receiveCounts = sources.map(({ length }) => length);
        const swaps = receiveCounts.every((length, other) => length === sendsOf(rank)[other]);
        const options = matrix && { counts: matrix[rank], receiveCounts: swaps ? undefined : receiveCounts };
        return { input, sources, inPlace: swaps ? whole : undefined, options };
      }
    }
  };
  const options = { type, op: spec.op, root: spec.root, counts: spec.counts, reproducible, algorithm };
  return ranks.map(partOf).map((part) => ({ ...part, type, reduction, options: { ...options, ...part.options } }));
}

/** Gives `bytes` of memory that starts at a multiple of 8. */
export type Supply = (bytes: number) => Uint8Array;
export const ordinary: Supply = (bytes) => new Uint8Array(bytes);

/** A part in real arrays, each between guard bytes. */
export class Staged {
  readonly buffer: TypedArray;
  readonly into: TypedArray | undefined;
  readonly result: TypedArray | undefined;
  private readonly padded: Uint8Array[] = [];
  private before: Uint8Array[] = [];
  private readonly inputAt: number;

  /** One supply means in place, if the part allows it. `guard` counts elements, and so sets the alignment. */
  constructor(
    private part: Part,
    [first, second]: Supply[],
    guard = 1,
  ) {
    const { type, input, sources, reduction } = part;
    const inPlace = second ? undefined : part.inPlace;
    const carve = (supply: Supply, length: number) => {
      const bytes = supply((length + 2 * guard) * ARRAYS[type].BYTES_PER_ELEMENT);
      this.padded.push(bytes);
      const all = new ARRAYS[type](bytes.buffer as ArrayBuffer, bytes.byteOffset, length + 2 * guard);
      return all.subarray(guard, guard + length);
    };
    const length = sources && (reduction ? sources[0].length : sum(sources.map(({ length }) => length)));
    // A buffer that the table calls ignored may have any length.
    this.buffer = carve(first, inPlace?.length ?? input?.length ?? 3);
    this.into = inPlace ? undefined : carve(second ?? first, length ?? 3);
    this.inputAt = inPlace?.inputAt ?? 0;
    const resultAt = inPlace?.resultAt ?? 0;
    this.result = sources && (this.into ?? this.buffer).subarray(resultAt, resultAt + length!);
    this.fill(part);
  }

  get options() {
    return { ...this.part.options, into: this.into };
  }

  /** Takes the contents of another part of the same shape. */
  fill(part: Part) {
    this.part = part;
    for (const bytes of this.padded) bytes.fill(0xa5);
    if (part.input) bytesOf(this.buffer.subarray(this.inputAt)).set(bytesOf(part.input));
    this.before = this.padded.map((bytes) => bytes.slice());
  }

  /** `twin` holds a result that has been checked, and whose bits this one must have. */
  assertDone(twin?: Staged) {
    const { result } = this;
    const { sources, reduction } = this.part;
    if (twin?.result && !sameBits(result!, twin.result)) throw new Error("two ranks' results differ");
    if (result && !twin) {
      if (reduction) assertReducedPeriodic(result, sources!, reduction);
      else if (!sameBits(result, Buffer.concat(sources!.map(bytesOf)))) throw new Error("the result is wrong");
    }
    if (result) this.before.at(-1)!.set(bytesOf(result), result.byteOffset - this.padded.at(-1)!.byteOffset);
    this.assertUntouched();
  }

  assertUntouched() {
    const intact = this.padded.every((bytes, index) => sameBits(bytes, this.before[index]));
    if (!intact) throw new Error("bytes outside the result were changed");
  }
}
