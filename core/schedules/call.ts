// A call as algorithms see it: the Problem, plus sizes derived from it.
import { accumulatorBytes, elementBytes } from "../../common/calls/datatypes.js";
import { isReduction } from "../../common/calls/collectives.js";
import type { Problem } from "./schedule.js";

/** The facts that are the same on every engine of a call. Choices that engines must agree on use only these. */
export interface SharedFacts extends Pick<Problem, "layout" | "signature" | "tuning"> {
  /** How many ranks there are. */
  readonly size: number;
  readonly engines: number;
  readonly stripes: number;
  /** The size of one element in a rank's buffer, and in an accumulator. */
  readonly rawBytes: number;
  readonly partialBytes: number;
  /** How many elements fit in a slot. The number is even, so no chunk splits a (value, index) pair. */
  readonly chunkCount: number;
}

/** One engine's view of a call. */
export interface Call extends SharedFacts, Omit<Problem, "stripes"> {
  /** The ranks that this engine serves, ascending. */
  readonly ranks: readonly number[];
}

export function callOf({ engine, layout, signature, tuning, stripes = 1, local }: Problem): Call {
  const rawBytes = elementBytes(signature.type);
  const partialBytes = isReduction(signature.collective) ? accumulatorBytes(signature.type, signature.op) : rawBytes;
  return {
    engine,
    layout,
    signature,
    tuning,
    stripes,
    local,
    size: layout.engineOf.length,
    engines: layout.ranksOf.length,
    rawBytes,
    partialBytes,
    chunkCount: tuning.chunkBytes / partialBytes,
    ranks: layout.ranksOf[engine]!,
  };
}

/** The engine `distance` steps ahead of this one on the ring, or behind it if `distance` is negative. */
export const engineAt = ({ engine, engines }: Call, distance: number): number =>
  (engine + distance + engines) % engines;

export const isInPlace = ({ local }: Call, rank: number): boolean => local.get(rank)?.inPlace ?? false;

/** An engine with several ranks reduces them first and sends an accumulator. A single rank's elements travel raw. */
export const hasSeveralRanks = ({ layout }: SharedFacts, engine: number): boolean => layout.ranksOf[engine]!.length > 1;
