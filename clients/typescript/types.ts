// The client's public types, and the reference for its options. docs/clients/api.md is the guide.
/// <reference lib="es2020" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />
import type { DATATYPES } from "../../common/calls/gen/tables.js";

export type TypedArray =
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint8ClampedArray
  | Uint16Array
  | Uint32Array
  | BigUint64Array
  | Float32Array
  | Float64Array;

export interface TypedArrayConstructor<Array extends TypedArray> {
  readonly BYTES_PER_ELEMENT: number;
  new (buffer: ArrayBuffer): Array;
}

export type DataType = keyof typeof DATATYPES;

export type ReduceOp =
  | "sum"
  | "product"
  | "min"
  | "max"
  | "average"
  | "band"
  | "bor"
  | "bxor"
  | "land"
  | "lor"
  | "lxor"
  | "minloc"
  | "maxloc";

export type Side = "host" | "dpu";

export interface ConnectOptions {
  /** The local agent's gRPC socket. Default: $OFFRAMP_SOCKET, else /run/offramp/agent.sock. */
  socket?: string;
  /** HOST[:PORT] of an agent to reach over TCP instead, which needs `tls`. Buffers are then copied. */
  address?: string;
  /** The cluster's CA, and a client certificate with its key, in PEM. */
  tls?: { ca: string | Uint8Array; cert: string | Uint8Array; key: string | Uint8Array };
}

/** A timeout or a cancellation during a collective, a send or a receive ends the group on every rank. */
export interface WaitOptions {
  /** Default: the group's `callTimeoutMs`, or else 30 minutes. */
  timeoutMs?: number;
  /** Cancels the call with CANCELLED. If it had fired before the call, the group goes on. */
  signal?: AbortSignal;
}

export interface ShrinkOptions extends WaitOptions {
  /** If every survivor passes it, no quorum is needed, and each side of a partition can go on. Default: false. */
  allowMinority?: boolean;
}

export interface JoinOptions extends WaitOptions {
  /** Tells a job's groups apart. Default: "world". */
  name?: string;
  /** Default: the launcher's. */
  rank?: number;
  size?: number;
  /** Only ranks of one job meet. Default: the launcher's job, step and restart count. */
  job?: string;
  /** HOST[:PORT]. Default: $OFFRAMP_RENDEZVOUS, else $MASTER_ADDR, else a Slurm step's first node, else this agent. */
  rendezvous?: string;
  /**
   * Where this rank's collectives run. "dpu", the default, fails with UNAVAILABLE if the node has no paired DPU. "host"
   * uses the host's agent, and "any" uses a DPU if there is one. The ranks of a group may differ.
   */
  placement?: Side | "any";
  /** The default `timeoutMs` of the group's calls. `timeoutMs` here is for the join alone. */
  callTimeoutMs?: number;
  /** The default for the group's reductions. Default: false. */
  reproducible?: boolean;
}

export interface CallOptions extends WaitOptions {
  /** Where the result goes. Default: in place. */
  into?: TypedArray;
  /** The element type, if it is not the array's: "f16" or "bf16" in a Uint16Array, or any type in a Uint8Array. */
  type?: DataType;
  /** Forces an algorithm. The names are not stable. */
  algorithm?: string;
}

export interface ReduceOptions extends CallOptions {
  /** Default: "sum". */
  op?: ReduceOp;
  /** Reduce in rank order, so that the result's bits depend on neither placement nor size. */
  reproducible?: boolean;
}

export interface RootOptions {
  /** Default: 0. */
  root?: number;
}

export interface CountsOptions {
  /**
   * The elements in each rank's block. In a gather or a scatter, only the root needs them. In an alltoall they are what
   * this rank sends, and either every rank passes them or none does. Default: equal blocks.
   */
  counts?: ArrayLike<number | bigint>;
}

export interface AlltoallOptions extends CallOptions, CountsOptions {
  /** The elements from each rank. In place, they must equal `counts`. Default: `counts`. */
  receiveCounts?: ArrayLike<number | bigint>;
}

export interface SendOptions extends WaitOptions {
  to: number;
  /** Default: 0. */
  tag?: number;
  type?: DataType;
}

export interface ReceiveOptions extends WaitOptions {
  /** Default: any rank. */
  from?: number;
  /** Default: 0. */
  tag?: number;
  type?: DataType;
}

export interface CallResult {
  /** The side of the engine that served this rank. */
  readonly executedOn: Side;
  /** The names are not stable. */
  readonly algorithm: string;
}

export interface ReceiveResult extends CallResult {
  readonly from: number;
  /** The elements received, which may be fewer than the buffer holds. */
  readonly count: number;
}

/** A collective that was checked once and can be started many times, one start at a time. */
export interface Plan extends AsyncDisposable {
  /** Runs it on what the buffers hold now. It matches other ranks' calls, planned or not, as any call does. */
  start(options?: { signal?: AbortSignal }): Promise<CallResult>;
  /** Releases the plan's buffers. Leaving the group does so too. */
  free(): Promise<void>;
}

/** A row of a group's table. */
export interface Member {
  readonly rank: number;
  readonly node: string;
  /** Where the rank's program runs. */
  readonly side: Side;
  /** Where its collectives run. */
  readonly executedOn: Side;
  /** The ranks on the other side of its card. */
  readonly partners: readonly number[];
}
