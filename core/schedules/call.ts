import { accumulatorBytes, elementBytes, isReduction } from "../../common/calls/elements.js";
import type { Problem } from "./schedule.js";

/** What every engine of a call knows alike. Choices that engines must agree on are made from this alone. */
export interface Shape extends Pick<Problem, "layout" | "signature" | "tuning"> {
  /** How many ranks there are. */
  readonly size: number;
  readonly engines: number;
  readonly stripes: number;
  /** Of one element as ranks hold it, and as an accumulator does. */
  readonly rawBytes: number;
  readonly partialBytes: number;
  /** The elements that fit a slot. Always even, so that no chunk splits a (value, index) pair. */
  readonly chunkCount: number;
}

/** One engine's view of a call. */
export interface Call extends Shape, Omit<Problem, "stripes"> {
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

/** The engine `distance` places after this one round the ring, or before it if negative. */
export const engineAt = ({ engine, engines }: Call, distance: number): number =>
  (engine + distance + engines) % engines;

export const isInPlace = ({ local }: Call, rank: number): boolean => local.get(rank)?.inPlace ?? false;

/** Whether combining an engine's ranks leaves an accumulator. A lone rank's elements travel raw, which is narrower. */
export const combines = ({ layout }: Shape, engine: number): boolean => layout.ranksOf[engine]!.length > 1;
