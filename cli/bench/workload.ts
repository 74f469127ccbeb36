// One rank's buffers for one size, and the check of its result.
import type { CallResult, Client, Group, TypedArray } from "../../clients/typescript/index.js";
import { OfframpError } from "../../common/errors.js";
import { WORD_BYTES } from "../../common/calls/one-sided.js";
import { formatBytes } from "../../common/units.js";
import { COLLECTIVES, OPERATIONS, type CollectiveName } from "./operations.js";
import { arrayOf, bytesOf, fill, firstDifference, inputPattern, isFloat, isPairOp, resultPattern } from "./patterns.js";
import type { Settings } from "./settings.js";

/** Fills the output before a checked call, so that a stale result cannot pass. */
export const POISON = 0xa5;

export type Allocator = Pick<Client, "allocate" | "free">;

export interface Workload {
  readonly bytes: number;
  /** True on the target of one-sided calls, where `start` does nothing. */
  readonly idle?: boolean;
  readonly start: () => Promise<CallResult>;
  /** Runs the call once on real data, and throws unless every element of the result is right. */
  check(): Promise<CallResult>;
  /** Prepares the buffers for any number of calls back to back. */
  prepareToRepeat(): void;
  free(): Promise<void>;
}

function blocksOf({ operation }: Settings, size: number): number {
  const { input, output } = OPERATIONS[operation];
  return input === "all" || output === "all" ? size : 1;
}

/** Rounds each size down to equal blocks of whole elements, with at least one element per block. */
export function usableSizes(settings: Settings, size: number): number[] {
  if (settings.operation === "barrier") return [0];
  if (settings.operation === "atomics") return [WORD_BYTES];
  const pairs = OPERATIONS[settings.operation].reduces && isPairOp(settings.op);
  const unit = blocksOf(settings, size) * arrayOf(settings.type).BYTES_PER_ELEMENT * (pairs ? 2 : 1);
  return [...new Set(settings.sizes.map((bytes) => unit * Math.max(1, Math.floor(bytes / unit))))];
}

export async function createWorkload(
  memory: Allocator,
  group: Group,
  settings: Settings,
  bytes: number,
): Promise<Workload> {
  const { type, inPlace, algorithm } = settings;
  const { rank, size } = group;
  const operation = COLLECTIVES[settings.operation as CollectiveName];
  const data = { type, op: operation.reduces ? settings.op : undefined, size };
  const count = bytes / arrayOf(type).BYTES_PER_ELEMENT;
  const block = count / blocksOf(settings, size);

  const allocated: TypedArray[] = [];
  const allocate = async (length: number): Promise<TypedArray> => {
    if (length === 0) return new (arrayOf(type))(new ArrayBuffer(0));
    allocated.push(await memory.allocate(arrayOf(type), length));
    return allocated.at(-1)!;
  };
  const whole = inPlace ? await allocate(count) : undefined;
  const own = block === count ? whole : whole?.subarray(rank * block, (rank + 1) * block);
  const input = operation.input === "all" ? (whole ?? (await allocate(count))) : (own ?? (await allocate(block)));
  const output = operation.output === "all" ? (whole ?? (await allocate(count))) : (own ?? (await allocate(block)));

  const buffer = (operation.rooted && rank !== 0 ? own : whole) ?? input;
  const options = { type, op: data.op, algorithm, into: inPlace ? undefined : output };
  const start = (): Promise<CallResult> => operation.start(group, buffer, options);

  async function check(): Promise<CallResult> {
    bytesOf(output).fill(POISON);
    fill(input, inputPattern(data, rank));
    const result = await start();
    for (const [part, { ranks, from }] of operation.result(rank, size).entries()) {
      const actual = output.subarray(part * block, (part + 1) * block);
      const wrong = firstDifference(actual, resultPattern(data, ranks), from * block);
      if (!wrong) continue;
      const call = `${settings.operation} of ${formatBytes(bytes)} (${result.algorithm})`;
      const element = `element ${part * block + wrong.index} is ${actual[wrong.index]}, not ${wrong.expected}`;
      throw new OfframpError("INTERNAL", `wrong result on rank ${rank} from ${call}: ${element}`, { ranks: [rank] });
    }
    return result;
  }

  return {
    bytes,
    start,
    check,
    // In place, each result is the next input, so floats would soon overflow. Zeros stay zero and cost the same.
    prepareToRepeat: () => void (inPlace && operation.reduces && isFloat(type) && bytesOf(whole!).fill(0)),
    free: async () => void (await Promise.all(allocated.map((array) => memory.free(array)))),
  };
}
