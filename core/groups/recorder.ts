// The flight recorder: each rank's pending and recent calls, and the totals for the agent's metrics.
import {
  Collective,
  ErrorCode,
  type CallRecord,
  type DataType,
  type Failure,
  type ReduceOp,
} from "../../common/api.js";
import type { DirectCalls } from "../../common/agents/internal.js";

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

  add(more: Total): void {
    // A refused call's values come from the client unchecked, and must not create new metric series.
    const collective = more.collective in Collective ? more.collective : 0;
    const code = more.code in ErrorCode ? more.code : 0;
    const key = collective * 256 + code;
    let total = this.all.get(key);
    if (!total) this.all.set(key, (total = { collective, code, calls: 0, bytes: 0, ms: 0 }));
    total.calls += more.calls;
    total.bytes += more.bytes;
    total.ms += more.ms;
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

/** One rank's pending and recent calls. This is on every call's path, so CallRecords are built only on request. */
export class Recorder {
  private readonly pending = new Set<Entry>();
  private readonly recent: Entry[] = [];

  /** The engine's latest report of the rank's direct calls. */
  private direct: { pending: CallRecord[]; recent: CallRecord[] } = { pending: [], recent: [] };

  constructor(private readonly totals: Totals) {}

  learn({ pending, recent }: DirectCalls): void {
    const dated = (call: CallRecord): CallRecord => ({ ...call, startedMs: Date.now() + call.startedMs });
    this.direct = { pending: pending.map(dated), recent: recent.map(dated) };
  }

  begin(summary: CallSummary): Entry {
    const entry = { summary, began: performance.now(), ended: undefined, error: undefined };
    this.pending.add(entry);
    return entry;
  }

  end(entry: Entry, error: Failure | undefined): void {
    entry.ended = performance.now();
    entry.error = error;
    this.pending.delete(entry);
    if (this.recent.push(entry) > RECENT_CALLS) this.recent.shift();
    const { collective, bytes } = entry.summary;
    this.totals.add({ collective, code: error?.code ?? 0, calls: 1, bytes, ms: entry.ended - entry.began });
  }

  report(): { pending: CallRecord[]; recent: CallRecord[] } {
    const now = performance.now();
    const recordOf = ({ summary, began, ended = now, error }: Entry): CallRecord => ({
      ...summary,
      startedMs: Date.now() - (now - began),
      elapsedMs: ended - began,
      error,
    });
    const merged = (own: Entry[], direct: CallRecord[]): CallRecord[] =>
      direct.length === 0
        ? own.map(recordOf)
        : [...own.map(recordOf), ...direct].sort((a, b) => a.startedMs - b.startedMs);
    return {
      pending: merged([...this.pending], this.direct.pending),
      recent: merged(this.recent, this.direct.recent).slice(-RECENT_CALLS),
    };
  }
}
