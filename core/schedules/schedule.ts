// The types that make up a schedule. A schedule is plain data that lists what one engine does for one call. It touches
// no socket or buffer, so tests can print it and run it on symbols. program.ts compiles it for the data plane.
import type { Signature, Tuning } from "../../common/agents/internal.js";

/** Which engine serves which ranks. Engines are numbered in the order of their lowest ranks. */
export interface Layout {
  /** Indexed by rank. */
  readonly engineOf: readonly number[];
  /** Indexed by engine; each list ascends. */
  readonly ranksOf: readonly (readonly number[])[];
}

/** What only a rank's own engine knows about the rank. */
export interface LocalRank {
  /** The input and output share memory, so the rank's block for itself needs no copy. */
  readonly inPlace: boolean;
  /** For a pairwise signature, the element counts to and from each rank. An empty list means all zeros. */
  readonly sends: readonly number[];
  readonly receives: readonly number[];
}

/** The input of an algorithm. Only `engine` and `local` differ between the engines of a call. */
export interface Problem {
  readonly engine: number;
  readonly layout: Layout;
  readonly signature: Signature;
  readonly tuning: Tuning;
  /** How many threads each engine may use. The default is 1. */
  readonly stripes?: number;
  readonly local: ReadonlyMap<number, LocalRank>;
}

/** A pass has this many slots, each of `tuning.chunkBytes`, numbered from 0. */
export const SLOTS_PER_PASS = 3;

/** Copies between a slot, from byte `at`, and a local rank's input (load) or output (store), from byte `offset`. */
export interface Copy {
  readonly kind: "load" | "store";
  readonly slot: number;
  readonly at: number;
  readonly rank: number;
  readonly offset: number;
  readonly bytes: number;
}

/**
 * Sends or receives the first `bytes` of a slot. The n-th send from one engine to another, in schedule order, matches
 * the n-th receive there, and must have the same length. A send finishes only after its receive has been issued.
 */
export interface Transfer {
  readonly kind: "send" | "receive";
  readonly slot: number;
  readonly peer: number;
  readonly bytes: number;
}

/**
 * Arithmetic on the first `count` elements of a slot. Raw elements are as the ranks hold them. An accumulator holds a
 * partial result, and may be wider (see `accumulatorBytes`). If it is not wider, `widen` does nothing.
 *
 *   widen    turns raw elements into an accumulator, in place
 *   reduce   slot = slot op from, where `from` holds raw elements or, if `partial`, another accumulator
 *   finish   turns the accumulator of `ranks` contributions into raw results, in place
 */
export type Compute =
  | { readonly kind: "widen"; readonly slot: number; readonly count: number }
  | {
      readonly kind: "reduce";
      readonly slot: number;
      readonly from: number;
      readonly count: number;
      readonly partial: boolean;
    }
  | { readonly kind: "finish"; readonly slot: number; readonly count: number; readonly ranks: number };

/** Copies the first `bytes` of slot `from`. */
export interface Duplicate {
  readonly kind: "duplicate";
  readonly slot: number;
  readonly from: number;
  readonly bytes: number;
}

export type Step = Copy | Transfer | Compute | Duplicate;

/**
 * A pass is a list of steps with its own slots. Steps are issued in order. Copies and transfers finish later, in any
 * order. A step waits, and so do all later steps, while:
 *
 *   - it writes a slot that an unfinished step reads or writes. A load with `at` > 0 does not wait, because it appends
 *     to a slot that earlier loads are filling;
 *   - it reads a slot that an unfinished step writes;
 *   - it is a store, and a load of this pass is unfinished. This rule makes an in-place exchange safe.
 *
 * A send followed by a receive into another slot therefore acts like MPI_Sendrecv. An engine starts its passes in order
 * and pipelines up to `tuning.window` of them. A schedule must also work with one pass at a time, because a group may
 * get staging for only one.
 */
export type Pass = readonly Step[];

/** Appends the first `bytes` of a slot to this engine's payload in the agreement round. */
export interface Publish {
  readonly kind: "publish";
  readonly slot: number;
  readonly bytes: number;
}

/** Copies from the payload that `engine` published (it may be this engine) into a slot, starting at byte `at`. */
export interface Collect {
  readonly kind: "collect";
  readonly slot: number;
  readonly at: number;
  readonly engine: number;
  readonly offset: number;
  readonly bytes: number;
}

export type EagerStep = Copy | Compute | Duplicate | Publish | Collect;

/** The slot size of an eager schedule. It fits the largest eager buffer after widening. */
export const EAGER_SLOT_BYTES = 128 * 1024;

/** Items that differ only in their offsets. Each offset grows by a fixed stride from one repeat to the next. */
export interface Series<Item> {
  readonly repeats: number;
  readonly at: (repeat: number) => Item;
}

/**
 * A call's passes, in order. A longer call has more repeats but no more series, so it takes no longer to compile. Repeat r
 * of a series has position `place` + r in the call, and that position selects its stripe (see stripes.ts).
 */
export type Passes = Iterable<Series<Pass> & { readonly place: number }>;

export interface Chunked {
  readonly kind: "chunked";
  /** How many threads share the passes. A stripe exchanges messages only with the same stripe of other engines. */
  readonly stripes: number;
  readonly passes: Passes;
}

export type Schedule =
  | Chunked
  /**
   * A small call's data travels in the agreement round, where engines compare their calls and each gets every engine's
   * payload. The steps run one at a time, `before` and `after` that round, and slots lose their contents in between.
   * Every input and output is at most `tuning.eagerBytes` long, which is at most SMALL_BUFFER_BYTES.
   */
  | { readonly kind: "eager"; readonly before: readonly EagerStep[]; readonly after: readonly EagerStep[] };
