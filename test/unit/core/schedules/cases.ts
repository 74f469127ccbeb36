// Makes the calls that the checker is given.
import { algorithmNames } from "../../../../core/schedules/algorithms.js";
import { Collective, DataType, ReduceOp } from "../../../../common/api.js";
import { accumulatorBytes, elementBytes } from "../../../../common/calls/datatypes.js";
import { isReduction } from "../../../../common/calls/collectives.js";
import { Signature, type Tuning } from "../../../../common/agents/internal.js";
import { SMALL_BUFFER_BYTES } from "../../../../common/limits.js";
import type { Case, Aliasing } from "./model.js";
import type { Random } from "./random.js";

export const COLLECTIVES = Object.values(Collective).filter(
  (it): it is Collective => typeof it === "number" && algorithmNames(it).length > 0,
);

export const range = (length: number) => [...new Array(length).keys()];

/** `ranksEach` ranks in a row on each engine. */
export const blocks = (engines: number, ranksEach = 1) =>
  range(engines * ranksEach).map((rank) => Math.floor(rank / ranksEach));

/** A call of f32 in chunks of 256 KiB, out of place, unless told otherwise. */
export function caseOf(engineIds: number[], signature: Partial<Signature>, tuning: Partial<Tuning> = {}): Case {
  return {
    engineIds,
    signature: { ...Signature.create({ type: DataType.F32 }), ...signature },
    tuning: { chunkBytes: 256 * 1024, window: 4, eagerBytes: SMALL_BUFFER_BYTES, ...tuning },
    aliasing: engineIds.map(() => "apart"),
  };
}

export const LAYOUTS: Record<string, (size: number, random: Random) => number[]> = {
  "a rank each": (size) => range(size),
  "one engine": (size) => range(size).fill(7),
  blocks: (size, random) => blocks(size, 2 + random.below(4)).slice(0, size),
  "round robin"(size, random) {
    const engines = 2 + random.below(4);
    return range(size).map((rank) => rank % engines);
  },
  uneven: (size, random) => range(size).map(() => 100 - random.below(1 + random.below(size))),
};

/** What a count may depend on. A row is a chunk for each engine, in an allreduce, and else one chunk. */
interface Scale {
  readonly size: number;
  readonly chunk: number;
  readonly row: number;
}

export const COUNTS: Record<string, (scale: Scale) => number> = {
  none: () => 0,
  one: () => 1,
  "fewer than ranks": ({ size }) => size - 1,
  "a chunk less one": ({ chunk }) => chunk - 1,
  "a chunk": ({ chunk }) => chunk,
  "a chunk and one": ({ chunk }) => chunk + 1,
  "two rows less one": ({ row }) => 2 * row - 1,
  "two rows": ({ row }) => 2 * row,
  "three rows and one": ({ row }) => 3 * row + 1,
};

const PLACINGS: Aliasing[] = ["apart", "in-place", "aliased"];

/** Draws all that the arguments leave open. An algorithm that is forced may turn out not to apply. */
export function drawCase(
  collective: Collective,
  algorithm: string,
  engineIds: number[],
  countOf: (scale: Scale) => number,
  random: Random,
): Case {
  const size = engineIds.length;
  const type = random.pick([DataType.F32, DataType.BF16, DataType.F16, DataType.F64, DataType.I64, DataType.U8]);
  const reduces = isReduction(collective);
  const op = reduces ? random.pick([ReduceOp.SUM, ReduceOp.AVERAGE, ReduceOp.MINLOC]) : ReduceOp.UNSPECIFIED;
  const chunkBytes = elementBytes(type) === 8 ? random.pick([64, 64, 192]) : 64;
  const chunk = chunkBytes / (reduces ? accumulatorBytes(type, op) : elementBytes(type));
  const row = collective === Collective.ALLREDUCE ? chunk * new Set(engineIds).size : chunk;
  const whole = (count: number) => (op === ReduceOp.MINLOC ? count + (count % 2) : count);
  const count = whole(countOf({ size, chunk, row }));
  const drawCount = () => whole(random.pick([0, count, random.below(count + 1)]));

  const root = random.below(size);
  const mix = random.pick([...PLACINGS.map((placing) => [placing]), PLACINGS, PLACINGS]);
  const aliasing = engineIds.map(() => random.pick(mix));
  const isUneven = random.next() < 0.5;
  const hasBlocks = collective === Collective.ALLGATHER || collective === Collective.REDUCE_SCATTER;
  const counts = hasBlocks && isUneven ? engineIds.map(drawCount) : [];

  let traffic: number[][] | undefined;
  const matrix = (isUsed: (from: number, to: number) => boolean) =>
    range(size).map((from) => range(size).map((to) => (!isUsed(from, to) ? 0 : isUneven ? drawCount() : count)));
  if (collective === Collective.GATHER) traffic = matrix((_, to) => to === root);
  if (collective === Collective.SCATTER) traffic = matrix((from) => from === root);
  if (collective === Collective.ALLTOALL && isUneven && algorithm !== "eager") {
    traffic = matrix(() => true);
    for (const from of range(size)) {
      for (const to of range(from)) {
        if (aliasing[from] !== "apart" || aliasing[to] !== "apart") traffic[from]![to] = traffic[to]![from]!;
      }
    }
  }

  const signature = {
    collective,
    algorithm,
    type,
    op,
    root,
    count: traffic || counts.length > 0 ? 0 : count,
    counts,
    pairwise: traffic !== undefined,
    reproducible: reduces && random.next() < 0.5,
  };
  const tuning = { chunkBytes, window: random.pick([1, 1, 2, 4, 32]) };
  return { ...caseOf(engineIds, signature, tuning), aliasing, traffic };
}

/** Empties the blocks of all but every `keep`-th rank, in the collectives where all ranks get or give every block. */
export function thinned(call: Case, keep: number): Case {
  if (keep === 1) return call;
  const { signature, engineIds } = call;
  const counts = engineIds.map((_, rank) => (rank % keep === 0 ? 2 : 0));
  if (signature.collective === Collective.ALLGATHER || signature.collective === Collective.REDUCE_SCATTER) {
    return { ...call, signature: { ...signature, count: 0, counts } };
  }
  if (signature.collective !== Collective.ALLTOALL) return call;
  // An eager alltoall has blocks of one size, so it keeps none.
  if (signature.algorithm === "eager") return { ...call, signature: { ...signature, count: 0 } };
  const traffic = counts.map((from) => counts.map((to) => Math.min(from, to)));
  return { ...call, signature: { ...signature, count: 0, pairwise: true }, traffic };
}
