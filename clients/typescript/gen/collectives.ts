// Generated from common/calls/*.toml by `npm run generate`. Do not edit.
import type { AlltoallOptions, CallOptions, CallResult, CountsOptions, ReduceOptions, RootOptions } from "../types.js";
import type { TypedArray, WaitOptions } from "../types.js";

/** The options of each collective that takes a buffer. */
export interface CollectiveOptions {
  allreduce: ReduceOptions;
  broadcast: CallOptions & RootOptions;
  reduce: ReduceOptions & RootOptions;
  allgather: CallOptions & CountsOptions;
  gather: CallOptions & RootOptions & CountsOptions;
  scatter: CallOptions & RootOptions & CountsOptions;
  alltoall: AlltoallOptions;
  reduceScatter: ReduceOptions & CountsOptions;
  scan: ReduceOptions;
  exscan: ReduceOptions;
}

type Start = (collective: number, buffer: TypedArray | undefined, options?: WaitOptions) => Promise<CallResult>;

/** The collectives of a Group. */
export class Collectives {
  readonly #start: Start;

  /** @internal */
  constructor(start: Start) {
    this.#start = start;
  }

  /** Finishes once every rank has started it. */
  barrier(options?: WaitOptions): Promise<CallResult> {
    return this.#start(1, undefined, options);
  }

  /** Every rank gets the reduction of all ranks' buffers. */
  allreduce(buffer: TypedArray, options?: CollectiveOptions["allreduce"]): Promise<CallResult> {
    return this.#start(2, buffer, options);
  }

  /** Every rank gets the root's buffer. */
  broadcast(buffer: TypedArray, options?: CollectiveOptions["broadcast"]): Promise<CallResult> {
    return this.#start(3, buffer, options);
  }

  /** The root gets the reduction of all ranks' buffers. */
  reduce(buffer: TypedArray, options?: CollectiveOptions["reduce"]): Promise<CallResult> {
    return this.#start(4, buffer, options);
  }

  /** Every rank gets every rank's block. */
  allgather(buffer: TypedArray, options?: CollectiveOptions["allgather"]): Promise<CallResult> {
    return this.#start(5, buffer, options);
  }

  /** The root gets every rank's block. */
  gather(buffer: TypedArray, options?: CollectiveOptions["gather"]): Promise<CallResult> {
    return this.#start(6, buffer, options);
  }

  /** Each rank gets its own block of the root's buffer. */
  scatter(buffer: TypedArray, options?: CollectiveOptions["scatter"]): Promise<CallResult> {
    return this.#start(7, buffer, options);
  }

  /** Each rank gets its own block of every rank's buffer. */
  alltoall(buffer: TypedArray, options?: CollectiveOptions["alltoall"]): Promise<CallResult> {
    return this.#start(8, buffer, options);
  }

  /** Each rank gets its own block of the reduction. */
  reduceScatter(buffer: TypedArray, options?: CollectiveOptions["reduceScatter"]): Promise<CallResult> {
    return this.#start(9, buffer, options);
  }

  /** Each rank gets the reduction of the ranks up to and including itself. */
  scan(buffer: TypedArray, options?: CollectiveOptions["scan"]): Promise<CallResult> {
    return this.#start(10, buffer, options);
  }

  /** Each rank gets the reduction of the ranks before it. Rank 0 gets nothing. */
  exscan(buffer: TypedArray, options?: CollectiveOptions["exscan"]): Promise<CallResult> {
    return this.#start(11, buffer, options);
  }
}
