import type { DataType, JoinOptions, ReduceOp } from "../../clients/typescript/index.js";
import type { OperationName } from "./operations.js";

/** What to measure. Every rank must be given the same. */
export interface Settings {
  readonly operation: OperationName;
  /** In bytes, of a rank's larger buffer. */
  readonly sizes: readonly number[];
  readonly type: DataType;
  readonly op: ReduceOp;
  readonly inPlace?: boolean;
  /** Of each timed phase. Default: as many as fit in `seconds`. */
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
  /** The lab's stand-in for a card's DMA engine took part. */
  readonly emulated: boolean;
}

/** The figures for one size. Null where the operation has no such figure. */
export interface Row {
  readonly bytes: number;
  readonly iterations: number;
  readonly algorithm: string;
  /** Start, then wait. For a ping-pong, half the round trip. */
  readonly pureSeconds: number;
  readonly algbwBytesPerSecond: number | null;
  readonly busbwBytesPerSecond: number | null;
  /** Start, compute for as long as `pureSeconds`, then wait. */
  readonly overallSeconds: number | null;
  readonly computeSeconds: number | null;
  readonly overlapPercent: number | null;
  /** Of the ranks and their host agents, divided by the number of ranks. */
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
