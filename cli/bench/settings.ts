import type { DataType, JoinOptions, ReduceOp } from "../../clients/typescript/index.js";
import type { OperationName } from "./operations.js";

/** What to measure. Every rank must be given the same. */
export interface Settings {
  readonly operation: OperationName;
  /** The sizes of a rank's larger buffer, in bytes. */
  readonly sizes: readonly number[];
  readonly type: DataType;
  readonly op: ReduceOp;
  readonly inPlace?: boolean;
  /** The number of calls in each timed phase. Default: as many as fit in `seconds`. */
  readonly iterations?: number;
  readonly seconds: number;
  /** In seconds, shared among the sizes. A new agent is several times slower until V8 has compiled its hot paths. */
  readonly warmUp: number;
  readonly placement?: JoinOptions["placement"];
  readonly algorithm?: string;
}

/** The group that was measured. */
export interface Setup {
  readonly ranks: number;
  readonly nodes: number;
  readonly executedOn: "host" | "dpu" | "both";
  /** Rank 0's data link, if it uses one. */
  readonly link: string | null;
  /** Whether any rank used the lab's emulated DMA link. */
  readonly emulated: boolean;
}

/** The figures for one size. Null where the operation has no such figure. */
export interface Row {
  readonly bytes: number;
  readonly iterations: number;
  readonly algorithm: string;
  /** The time to start a call and wait for it. For a ping-pong, this is half the round trip. */
  readonly pureSeconds: number;
  readonly algbwBytesPerSecond: number | null;
  readonly busbwBytesPerSecond: number | null;
  /** The time to start a call, compute for `pureSeconds`, and then wait. */
  readonly overallSeconds: number | null;
  readonly computeSeconds: number | null;
  readonly overlapPercent: number | null;
  /** The CPU time of the ranks and their host agents, divided by the number of ranks. */
  readonly hostCpuSecondsPerCall: number;
  readonly hostCpuSecondsPerGiB: number | null;
}

export interface Listener {
  setup?(setup: Setup): void;
  row?(row: Row): void;
}

export interface Report extends Setup {
  readonly rows: readonly Row[];
}
