import type { CallRecord, Failure } from "../../proto/api.js";

const RECENT_CALLS = 16;

export type CallSummary = Omit<CallRecord, "startedMs" | "elapsedMs" | "error">;

/** One rank's pending calls, and its last few. */
export class Recorder {
  private readonly pending = new Set<CallRecord>();
  private readonly recent: CallRecord[] = [];

  /** Returns what ends the entry. */
  begin(summary: CallSummary): (error?: Failure) => void {
    const record: CallRecord = { ...summary, startedMs: now(), elapsedMs: 0, error: undefined };
    this.pending.add(record);
    return (error) => {
      this.pending.delete(record);
      record.elapsedMs = now() - record.startedMs;
      record.error = error;
      if (this.recent.push(record) > RECENT_CALLS) this.recent.shift();
    };
  }

  report(): { pending: CallRecord[]; recent: CallRecord[] } {
    const pending = [...this.pending].map((record) => ({ ...record, elapsedMs: now() - record.startedMs }));
    return { pending, recent: [...this.recent] };
  }
}

const now = (): number => performance.timeOrigin + performance.now();
