// Turns a caller's arguments into a Call, and rejects values that protobuf would silently coerce.
import { inspect, types } from "node:util";
import { Collective, DataType, ReduceOp, type Call } from "../../common/api.js";
import { hasBuffer, traitsOf } from "../../common/calls/collectives.js";
import { DATATYPES } from "../../common/calls/gen/tables.js";
import { elementBytes } from "../../common/calls/datatypes.js";
import { nameOf } from "../../common/names.js";
import { invalid } from "../../common/errors.js";
import { MAX_RANKS, MAX_TEXT_LENGTH, MAX_TIMEOUT_MS } from "../../common/limits.js";
import { shapeOf } from "../../common/calls/shape.js";
import type * as Api from "./types.js";

export type AnyOptions = Api.AlltoallOptions &
  Api.ReduceOptions &
  Api.RootOptions &
  Partial<Api.SendOptions & Api.ReceiveOptions>;

/** What each kind of typed array holds by default. Narrow floats share the arrays of unsigned integers. */
const ARRAY_TYPES: Record<string, DataType> = {
  Uint8ClampedArray: DataType.U8,
  Float16Array: DataType.F16,
  ...Object.fromEntries(
    Object.values(DATATYPES)
      .filter(({ kind, bytes }) => kind !== "float" || bytes >= 4)
      .map(({ array, number }) => [array.name, number]),
  ),
};

export const show = (value: unknown): string =>
  typeof value === "string" ? JSON.stringify(value.slice(0, 80)) : inspect(value, { depth: -1 });

/** With `known`, any other key is refused: a misspelt `op` would otherwise mean a sum. */
export function checkOptions(options: unknown, known?: ReadonlySet<string>): void {
  if (typeof options !== "object" || options === null || types.isTypedArray(options)) {
    throw invalid(`the options must be an object, and are ${show(options)}`);
  }
  if (!known) return;
  for (const key in options)
    if (!known.has(key)) throw invalid(`there is no option ${show(key)}; there are ${[...known].join(", ")}`);
}

export function integer(name: string, value: unknown, min: number, max: number): number {
  const number = typeof value === "bigint" ? Number(value) : value;
  if (typeof number === "number" && Number.isInteger(number) && number >= min && number <= max) return number;
  throw invalid(`${name} is ${show(value)}, and must be a whole number from ${min} to ${max}`);
}

export function text(name: string, value: unknown): string {
  if (typeof value === "string" && value.length <= MAX_TEXT_LENGTH) return value;
  throw invalid(`${name} is ${show(value)}, and must be a string of at most ${MAX_TEXT_LENGTH} characters`);
}

export function flag(name: string, value: unknown): boolean {
  if (typeof value === "boolean") return value;
  throw invalid(`${name} is ${show(value)}, and must be true or false`);
}

/** Returns a parser from the names that users write to an enum's values. */
export function choiceOf<Value extends number>(
  name: string,
  values: Record<string, string | Value>,
): (word: unknown) => Value {
  const known = Object.values(values).filter((value): value is Value => typeof value === "number" && value > 0);
  const byName = new Map<unknown, Value>(
    known.map((value) => [nameOf(values as Record<number, string>, value), value]),
  );
  return (word) => {
    const value = byName.get(word);
    if (value === undefined)
      throw invalid(`${name} is ${show(word)}, and must be one of ${[...byName.keys()].join(", ")}`);
    return value;
  };
}

const typeNamed = choiceOf<DataType>("type", DataType);
const opNamed = choiceOf<ReduceOp>("op", ReduceOp);

export function signalOf(options: Api.WaitOptions): AbortSignal | undefined {
  checkOptions(options);
  const { signal } = options;
  if (signal === undefined || typeof signal?.addEventListener === "function") return signal;
  throw invalid(`signal is ${show(signal)}, and must be an AbortSignal`);
}

/** Returns the timeout to send, where 0 means the default. */
export function timeoutOf(options: Api.WaitOptions): number {
  signalOf(options);
  const { timeoutMs } = options;
  if (timeoutMs === undefined) return 0;
  if (timeoutMs === Infinity) return MAX_TIMEOUT_MS;
  return integer("timeoutMs", typeof timeoutMs === "number" ? Math.ceil(timeoutMs) : timeoutMs, 1, MAX_TIMEOUT_MS);
}

export function bytesOf(name: string, array: unknown): Uint8Array {
  if (!types.isTypedArray(array)) throw invalid(`${name} must be a typed array, such as a Float32Array`);
  try {
    return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
  } catch {
    throw invalid(
      array.length === 0
        ? `${name} has been freed, or transferred`
        : `${name} is longer than this Node's largest Buffer`,
    );
  }
}

/** A byte array can hold any type, and a Uint16Array any 16-bit type. Other arrays hold only their own type. */
function typeOf(name: string, array: Api.TypedArray, named: DataType | undefined): DataType {
  const kind = array[Symbol.toStringTag];
  const own = ARRAY_TYPES[kind]!;
  if (named === undefined || named === own) return own;
  const isRawBits = own === DataType.U8 || (own === DataType.U16 && elementBytes(named) === 2);
  if (isRawBits) return named;
  throw invalid(`${name} is a ${kind}, which cannot hold ${nameOf(DataType, named)}; f16 and bf16 go in a Uint16Array`);
}

function countsOf(name: string, counts: ArrayLike<number | bigint> | undefined): number[] {
  if (counts === undefined) return [];
  if (!(counts?.length >= 1 && counts.length <= MAX_RANKS))
    throw invalid(`${name} must be an array with an entry for each rank`);
  return Array.from(counts, (count, rank) => integer(`${name}[${rank}]`, count, 0, Number.MAX_SAFE_INTEGER));
}

const OPTIONS = new Set([
  "into",
  "op",
  "root",
  "counts",
  "receiveCounts",
  "type",
  "timeoutMs",
  "signal",
  "reproducible",
  "algorithm",
  "to",
  "from",
  "tag",
]);

export interface Arguments {
  readonly call: Omit<Call, "group" | "sequence">;
  /** Unset for a barrier. */
  readonly buffer?: Uint8Array;
  /** Unset in place. */
  readonly into?: Uint8Array;
  /** The total length of both arrays at the start, which shows later whether one was transferred or shrunk. */
  readonly bytes: number;
}

export function readArguments(
  collective: Collective,
  array: Api.TypedArray | undefined,
  options: AnyOptions,
): Arguments {
  checkOptions(options, OPTIONS);
  const rankKey = collective === Collective.SEND ? "to" : collective === Collective.RECEIVE ? "from" : "root";
  for (const key of ["root", "to", "from"] as const) {
    if (key !== rankKey && options[key] !== undefined)
      throw invalid(`${nameOf(Collective, collective)} takes no ${key}`);
  }
  const { [rankKey]: root, op, tag, algorithm, reproducible } = options;
  const call = {
    collective,
    type: DataType.UNSPECIFIED,
    op: op === undefined ? ReduceOp.UNSPECIFIED : opNamed(op),
    root: root === undefined ? undefined : integer(rankKey, root, 0, MAX_RANKS - 1),
    counts: countsOf("counts", options.counts),
    receiveCounts: countsOf("receiveCounts", options.receiveCounts),
    timeoutMs: timeoutOf(options),
    reproducible: reproducible === undefined ? undefined : flag("reproducible", reproducible),
    tag: tag === undefined ? 0 : integer("tag", tag, 0, 2 ** 32 - 1),
    algorithm: algorithm === undefined ? "" : text("algorithm", algorithm),
  };
  if (!hasBuffer(traitsOf(collective)!)) return { call, bytes: 0 };

  const buffer = bytesOf("the buffer", array);
  const named = options.type === undefined ? undefined : typeNamed(options.type);
  call.type = typeOf("the buffer", array!, named);
  if (options.into === undefined) return { call, buffer, bytes: buffer.length };
  const into = bytesOf("into", options.into);
  const intoType = typeOf("into", options.into, named);
  if (intoType !== call.type)
    throw invalid(`the buffer holds ${nameOf(DataType, call.type)}, and into holds ${nameOf(DataType, intoType)}`);
  if (!overlap(buffer, into)) return { call, buffer, into, bytes: buffer.length + into.length };
  if (into.byteOffset === buffer.byteOffset && into.length === buffer.length)
    return { call, buffer, bytes: buffer.length };
  throw invalid("the buffer and into overlap; leave out into to work in place");
}

export function checkIntact({ buffer, into, bytes }: Arguments): void {
  if ((buffer?.length ?? 0) + (into?.length ?? 0) !== bytes)
    throw invalid("an array was transferred, or shrunk, while a call or a plan used it");
}

/** Runs the agent's checks locally, and throws the same errors. */
export function checkShape({ call, buffer, into }: Arguments, { rank, size }: { rank: number; size: number }): void {
  const lengths = { buffer: buffer?.length ?? 0, into: into?.length };
  shapeOf({ ...call, group: 0, sequence: 0 }, lengths, { rank, size, reproducible: false });
}

export const overlap = (a: Uint8Array, b: Uint8Array): boolean =>
  a.buffer === b.buffer &&
  Math.max(a.byteOffset, b.byteOffset) < Math.min(a.byteOffset + a.length, b.byteOffset + b.length);
