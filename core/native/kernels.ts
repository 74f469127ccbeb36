// The arithmetic of reductions, in native SIMD code. docs/users/numerics.md has the rules.
//
// An accumulator's elements have the width that `accumulatorBytes` gives. Each function works on the first `count`
// elements of arrays that may be longer and misaligned. A bad argument is a bug in the caller: it throws a
// TypeError or RangeError, and changes nothing.
import type { DataType, ReduceOp } from "../../proto/gen/offramp/v1/common.js";
import { loadAddon } from "./addons.js";

interface Kernels {
  /** Turns raw elements into an accumulator, in place. */
  widen: (slot: Uint8Array, count: number, type: DataType, op: ReduceOp) => void;
  /** accumulator = accumulator op source. The source is raw, or an accumulator if `partial`. They must not overlap. */
  reduce: (
    accumulator: Uint8Array,
    source: Uint8Array,
    count: number,
    type: DataType,
    op: ReduceOp,
    partial: boolean,
  ) => void;
  /** Turns the accumulator of `ranks` contributions into raw results, in place. */
  finish: (slot: Uint8Array, count: number, type: DataType, op: ReduceOp, ranks: number) => void;
  /** Pointers to the three functions above, for the data plane. */
  table: object;
}

// The addon is loaded at import, because compiling it during a call would stall the agent's heartbeats.
export const { widen, reduce, finish, table: kernelTable } = loadAddon<Kernels>("kernels");
