// What each operation reads and writes, and what its result must be. The root is rank 0.
import type { CallResult, Group, ReduceOptions, TypedArray } from "../../clients/typescript/index.js";

/** One block of a result. It is block `from` of the inputs of `ranks`, reduced if the operation is a reduction. */
export interface Part {
  readonly ranks: readonly number[];
  readonly from: number;
}

export interface Operation {
  /** "own" is one block, and "all" a block for each rank. Default: both are a single block. */
  readonly input?: "own" | "all";
  readonly output?: "own" | "all";
  readonly reduces?: boolean;
  /** Ranks other than the root have only one buffer, their own block. */
  readonly rooted?: boolean;
  /** Turns algbw into busbw, which can be compared with a link's speed whatever the number of ranks. */
  readonly busFactor: (size: number) => number;
  /** A part for each block of this rank's result; none if it gets no result. */
  readonly result: (rank: number, size: number) => Part[];
  readonly start: (group: Group, buffer: TypedArray, options: ReduceOptions) => Promise<CallResult>;
}

const range = (length: number): number[] => Array.from({ length }, (_, index) => index);
const reduction = (ranks: number, from = 0): Part[] => (ranks > 0 ? [{ ranks: range(ranks), from }] : []);
const copy = (rank: number, from = 0): Part => ({ ranks: [rank], from });
const one = (): number => 1;
const others = (size: number): number => (size - 1) / size;

/** The partner is half the group away, which is on another node when ranks are numbered node by node. */
const partnerOf = (rank: number, size: number): number => (rank + size / 2) % size;

async function pingPong(group: Group, buffer: TypedArray, { into = buffer, type }: ReduceOptions): Promise<CallResult> {
  const partner = partnerOf(group.rank, group.size);
  if (group.rank < partner) await group.send(buffer, { to: partner, type });
  const result = await group.receive(into, { from: partner, type });
  if (group.rank > partner) await group.send(into, { to: partner, type });
  return result;
}

const table = {
  allreduce: {
    reduces: true,
    busFactor: (size) => 2 * others(size),
    result: (_, size) => reduction(size),
    start: (group, buffer, options) => group.allreduce(buffer, options),
  },
  reduce: {
    reduces: true,
    busFactor: one,
    result: (rank, size) => (rank === 0 ? reduction(size) : []),
    start: (group, buffer, options) => group.reduce(buffer, options),
  },
  "reduce-scatter": {
    input: "all",
    reduces: true,
    busFactor: others,
    result: (rank, size) => reduction(size, rank),
    start: (group, buffer, options) => group.reduceScatter(buffer, options),
  },
  scan: {
    reduces: true,
    busFactor: one,
    result: (rank) => reduction(rank + 1),
    start: (group, buffer, options) => group.scan(buffer, options),
  },
  exscan: {
    reduces: true,
    busFactor: one,
    result: (rank) => reduction(rank),
    start: (group, buffer, options) => group.exscan(buffer, options),
  },
  broadcast: {
    busFactor: one,
    result: () => [copy(0)],
    start: (group, buffer, options) => group.broadcast(buffer, options),
  },
  allgather: {
    output: "all",
    busFactor: others,
    result: (_, size) => range(size).map((sender) => copy(sender)),
    start: (group, buffer, options) => group.allgather(buffer, options),
  },
  gather: {
    output: "all",
    rooted: true,
    busFactor: others,
    result: (rank, size) => (rank === 0 ? range(size).map((sender) => copy(sender)) : []),
    start: (group, buffer, options) => group.gather(buffer, options),
  },
  scatter: {
    input: "all",
    rooted: true,
    busFactor: others,
    result: (rank) => [copy(0, rank)],
    start: (group, buffer, options) => group.scatter(buffer, options),
  },
  alltoall: {
    input: "all",
    output: "all",
    busFactor: others,
    result: (rank, size) => range(size).map((sender) => copy(sender, rank)),
    start: (group, buffer, options) => group.alltoall(buffer, options),
  },
  barrier: { busFactor: one, result: () => [], start: (group) => group.barrier() },
  "ping-pong": {
    busFactor: one,
    result: (rank, size) => [copy(Math.min(rank, partnerOf(rank, size)))],
    start: pingPong,
  },
} satisfies Record<string, Operation>;

export type CollectiveName = keyof typeof table;
export const COLLECTIVES: Record<CollectiveName, Operation> = table;

/** one-sided.ts has their workloads. */
const ONE_SIDED = { write: { busFactor: one }, read: { busFactor: one }, atomics: { busFactor: one } };

export type OperationName = CollectiveName | keyof typeof ONE_SIDED;
export const OPERATIONS: Record<OperationName, Omit<Operation, "result" | "start">> = { ...table, ...ONE_SIDED };

export const isOneSided = (operation: OperationName): boolean => operation in ONE_SIDED;
