import { Collective, ErrorCode, type CallRecord, type DataType, type Failure, type ReduceOp } from "../../proto/api.js";

const RECENT_CALLS = 16;

export interface CallSummary {
  readonly sequence: number;
  readonly collective: Collective;
  readonly type: DataType;
  readonly op: ReduceOp;
  readonly bytes: number;
  readonly root?: number;
}

/** Totals over an agent's life, for its metrics. */
export interface Total {
  readonly collective: Collective;
  /** UNSPECIFIED for calls that succeeded. */
  readonly code: ErrorCode;
  calls: number;
  bytes: number;
  ms: number;
}

export class Totals {
  readonly all = new Map<number, Total>();

  of(collective: Collective, code: ErrorCode): Total {
    const key = collective * 256 + code;
    let total = this.all.get(key);
    if (!total) this.all.set(key, (total = { collective, code, calls: 0, bytes: 0, ms: 0 }));
    return total;
  }
}

export interface Entry {
  readonly summary: CallSummary;
  /** By `performance.now`. */
  readonly began: number;
  ended: number | undefined;
  error: Failure | undefined;
}

const { performance } = globalThis;

/** One rank's pending calls, and its last few. It is on every call's path, so records are made only when asked for. */
export class Recorder {
  private readonly pending = new Set<Entry>();
  private readonly recent: Entry[] = [];

  constructor(private readonly totals: Totals) {}

  begin(summary: CallSummary, began = performance.now()): Entry {
    const entry = { summary, began, ended: undefined, error: undefined };
    this.pending.add(entry);
    return entry;
  }

  end(entry: Entry, error: Failure | undefined, ended = performance.now()): void {
    entry.ended = ended;
    entry.error = error;
    this.pending.delete(entry);
    if (this.recent.push(entry) > RECENT_CALLS) this.recent.shift();
    const { collective, bytes } = entry.summary;
    // A refused call's numbers are the client's word, and must not make new series.
    const total = this.totals.of(
      collective in Collective ? collective : 0,
      error && error.code in ErrorCode ? error.code : 0,
    );
    total.calls++;
    total.bytes += bytes;
    total.ms += ended - entry.began;
  }

  report(): { pending: CallRecord[]; recent: CallRecord[] } {
    const now = performance.now();
    const recordOf = ({ summary, began, ended = now, error }: Entry): CallRecord => ({
      ...summary,
      startedMs: Date.now() - (now - began),
      elapsedMs: ended - began,
      error,
    });
    return { pending: [...this.pending].map(recordOf), recent: this.recent.map(recordOf) };
  }
}
