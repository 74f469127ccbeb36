// The vocabulary of schedules. A schedule is plain data that says what one engine does for one call; it touches
// neither sockets nor memory, so it can be printed, and checked on symbols.
import type { Signature, Tuning } from "../../common/agents/internal.js";

/** Which engine serves which ranks. Engines are numbered in the order of their lowest ranks. */
export interface Layout {
  /** Indexed by rank. */
  readonly engineOf: readonly number[];
  /** Indexed by engine; each list ascends. */
  readonly ranksOf: readonly (readonly number[])[];
}

/** What an engine knows of a rank that it serves, and other engines do not. */
export interface LocalRank {
  /** Its input and output share memory, so that the block it would send to itself needs no copy. */
  readonly inPlace: boolean;
  /** When the signature is pairwise: the elements for each rank, and from each rank. Empty means none. */
  readonly sends: readonly number[];
  readonly receives: readonly number[];
}

/** All that a schedule may depend on. Only `engine` and `local` differ between the engines of a call. */
export interface Problem {
  readonly engine: number;
  readonly layout: Layout;
  readonly signature: Signature;
  readonly tuning: Tuning;
  /** How many threads each engine may share the passes among. One, if unset. */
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
 * Moves the start of a slot to or from another engine. The n-th send from one engine to another, in schedule order,
 * meets the n-th receive there, and has the same length. A send finishes only once that receive has been issued.
 */
export interface Transfer {
  readonly kind: "send" | "receive";
  readonly slot: number;
  readonly peer: number;
  readonly bytes: number;
}

/**
 * Arithmetic on the first `count` elements of a slot. An accumulator may be wider than the type, as
 * `accumulatorBytes` says. If it is not, `widen` does nothing.
 *
 *   widen    turns raw elements into an accumulator, in place
 *   reduce     slot = slot op from, where `from` holds raw elements or, if `partial`, another accumulator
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
 * A straight-line program over its own slots. Steps are issued in order, and copies and transfers finish later, in any
 * order. A step is held back, with all after it, while:
 *
 *   - it writes a slot that an unfinished step reads or writes. A load with `at` > 0 is exempt, as it adds to a slot
 *     that earlier loads are filling;
 *   - it reads a slot that an unfinished step writes;
 *   - it is a store, and a load of this pass is unfinished. That makes swapping in place safe.
 *
 * So a send followed by a receive into another slot is an exchange. An engine starts its passes in order and runs up
 * to `tuning.window` at once, which is the pipelining. A schedule must be right with one at a time, since a group may
 * get no more staging than that.
 */
export type Pass = readonly Step[];

/** Appends the start of a slot to this engine's part of the agreement round. */
export interface Publish {
  readonly kind: "publish";
  readonly slot: number;
  readonly bytes: number;
}

/** Copies from the part that an engine, perhaps this one, published, to a slot from byte `at`. */
export interface Collect {
  readonly kind: "collect";
  readonly slot: number;
  readonly at: number;
  readonly engine: number;
  readonly offset: number;
  readonly bytes: number;
}

export type EagerStep = Copy | Compute | Duplicate | Publish | Collect;

/** A slot of an eager schedule holds this much: the largest small buffer, widened. */
export const EAGER_SLOT_BYTES = 128 * 1024;

/** Items that are alike but for their offsets, each of which grows by the same amount from one repeat to the next. */
export interface Series<Item> {
  readonly repeats: number;
  readonly at: (repeat: number) => Item;
}

/**
 * A call's passes in order. A longer call has more repeats and not more series, so it takes no longer to plan. The
 * first of a series is at `place` and each repeat one further, which decides its stripe; see stripes.ts.
 */
export type Plan = Iterable<Series<Pass> & { readonly place: number }>;

export interface Chunked {
  readonly kind: "chunked";
  /** How many threads share it. Each stripe is a schedule of its own, among that stripe of all engines. */
  readonly stripes: number;
  readonly passes: Plan;
}

export type Schedule =
  | Chunked
  /**
   * A small call's payload rides on the agreement round, which hands every engine the part of every other. `open` runs
   * before it and `close` after, one step at a time; slots do not keep their contents between the two. Every input and
   * output of an eager call is at most `tuning.eagerBytes` long, which is at most SMALL_BUFFER_BYTES.
   */
  | { readonly kind: "eager"; readonly open: readonly EagerStep[]; readonly close: readonly EagerStep[] };
