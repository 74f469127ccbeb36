// Compiles real programs for the driver, as the text that recipes.h reads.
import { balanceOf } from "../../../../../core/engine/pair-counts.js";
import { scheduleFor } from "../../../../../core/schedules/algorithms.js";
import { layoutOf } from "../../../../../core/schedules/layout.js";
import { compile, compileCopy } from "../../../../../core/schedules/program.js";
import { Collective, DataType, ReduceOp } from "../../../../../common/api.js";
import { RankArguments, Signature } from "../../../../../common/agents/internal.js";

type Word = string | number;

/** From 64 KiB on a chunk is spliced, and from 128 KiB on dma stores it past the cache. */
const GROUPS = [
  { engineOf: [0, 1], chunkBytes: 256, window: 2, stripes: 1 },
  { engineOf: [0, 1, 0, 2], chunkBytes: 1024, window: 4, stripes: 1 },
  { engineOf: [0, 1, 1], chunkBytes: 512, window: 3, stripes: 2 },
  { engineOf: [0, 1, 2, 3, 1], chunkBytes: 4096, window: 1, stripes: 3 },
  { engineOf: [0, 0], chunkBytes: 128 * 1024, window: 2, stripes: 3 },
  { engineOf: [0, 1], chunkBytes: 128 * 1024, window: 4, stripes: 2 },
];

const ALGORITHMS = {
  ALLREDUCE: ["eager", "recursive-doubling", "direct", "ring", "rank-order"],
  REDUCE_SCATTER: ["eager", "direct", "ring"],
  ALLGATHER: ["eager", "direct", "ring"],
  BROADCAST: ["eager", "tree", "chain"],
  SCAN: ["eager", "chain"],
  ALLTOALL: ["eager", "pairwise"],
};
const OF_BLOCKS = ["REDUCE_SCATTER", "ALLGATHER", "ALLTOALL"];
const REDUCING = ["ALLREDUCE", "REDUCE_SCATTER", "SCAN"];

const list = (words: ArrayLike<Word>): Word[] => [words.length, ...Array.from(words)];

function finished<Result>(work: Generator<void, Result>): Result {
  for (let step = work.next(); ; step = work.next()) if (step.done) return step.value;
}

function shape(group: (typeof GROUPS)[number], name: keyof typeof ALGORITHMS, algorithm: string): Word[] {
  const { engineOf, chunkBytes, window, stripes } = group;
  const layout = layoutOf(engineOf);
  // A turn for every stripe, and a last chunk that is not whole.
  const elements = ((2 * stripes + 1) * chunkBytes) / 4;
  const count = algorithm === "eager" ? 5 : Math.ceil(elements / (OF_BLOCKS.includes(name) ? engineOf.length : 1)) + 3;
  const pairwise = algorithm === "pairwise";
  const inPlace = name === "ALLREDUCE" && ["ring", "direct"].includes(algorithm);
  const signature = Signature.create({
    collective: Collective[name],
    type: DataType.U32,
    op: REDUCING.includes(name) ? ReduceOp.SUM : undefined,
    root: name === "BROADCAST" ? 1 : 0,
    count: pairwise ? 0 : count,
    pairwise,
    algorithm,
  });
  const sends = pairwise ? engineOf.map(() => count) : [];
  const plans = layout.ranksOf.flatMap((ranks, engine) => {
    const local = new Map(ranks.map((rank) => [rank, { inPlace, sends, receives: sends }]));
    const tuning = { chunkBytes, window, eagerBytes: 32 * 1024 };
    const problem = { engine, layout, signature, tuning, stripes, local };
    const { words, peers } = finished(compile(problem, scheduleFor(problem).schedule));
    const balance = pairwise
      ? balanceOf(ranks.map((rank) => RankArguments.create({ rank, sends, receives: sends })))
      : [];
    return [...list(words), ...list(peers), ...list(balance)];
  });
  return [name, count, signature.root, Number(inPlace), ...list(Signature.encode(signature).finish()), ...plans];
}

export function recipes(): string {
  const groups = GROUPS.map((group) => {
    const { engineOf, chunkBytes, window, stripes } = group;
    const shapes = Object.entries(ALGORITHMS).flatMap(([name, algorithms]) =>
      algorithms.map((algorithm) => shape(group, name as keyof typeof ALGORITHMS, algorithm).join(" ")),
    );
    const copyBytes = (2 * stripes + 1) * chunkBytes + 7;
    const copy = (loads: boolean, stores: boolean) =>
      list(compileCopy({ loads, stores }, copyBytes, chunkBytes, stripes));
    const copies = [copyBytes, ...copy(true, true), ...copy(true, false), ...copy(false, true)];
    return [...list(engineOf), chunkBytes, window, stripes, ...copies, ...list(shapes)].join(" ");
  });
  return list(groups).join("\n");
}
