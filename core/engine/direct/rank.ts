// A rank whose calls arrive on a direct lane. Its host's agent never sees those calls, so the engine reports on them.
import { CallRecord, Failure } from "../../../common/api.js";
import { isPointToPoint } from "../../../common/calls/collectives.js";
import { OfframpError } from "../../../common/errors.js";
import type { Admission, DirectCalls } from "../../../common/agents/internal.js";
import { CONNECTION_CLOSED, lossOf } from "../../../common/calls/start-rules.js";
import type { Link } from "../../links/link.js";
import type { NativeRecord } from "../../native/plane.js";
import type { Caller } from "./check.js";

function recordOf({ summary, sequence, ageMs, elapsedMs, error }: NativeRecord): CallRecord {
  const failure = error.length > 0 ? Failure.decode(error) : undefined;
  return { ...CallRecord.decode(summary), sequence, startedMs: -ageMs, elapsedMs, error: failure };
}

/** `message` comes from the data plane, such as "cannot read its memory at 0x1000". */
export function badAddress(rank: number, message: string): OfframpError {
  const remedy = "keep a buffer mapped, with its access, until its call has ended";
  return new OfframpError("INVALID_ARGUMENT", `the engine of rank ${rank} ${message}; ${remedy}`, { ranks: [rank] });
}

export class DirectRank implements Caller {
  readonly rank: number;
  readonly timeoutMs: number;
  readonly reproducible: boolean;
  private readonly number: number;
  private gaveUpAt: number | undefined;

  constructor(
    readonly lane: Link,
    admission: Admission,
    readonly size: number,
    /** The group calls this once the rank has left. */
    readonly dismiss: () => void,
  ) {
    ({ rank: this.rank, timeoutMs: this.timeoutMs, reproducible: this.reproducible, number: this.number } = admission);
  }

  /** Whether the rank has a pending call. */
  get busy(): boolean {
    return this.records(true).some(({ refused }) => !refused);
  }

  /**
   * The error to report when the lane or the rank's memory is gone. A copy may fail before the lane is seen to close.
   */
  lossOf(rank = this.rank): OfframpError {
    const { closure } = this.lane;
    if (closure?.badAddress) return badAddress(rank, closure.reason);
    return lossOf(rank, !closure || closure.hungUp ? CONNECTION_CLOSED : `its lane broke: ${closure.reason}`);
  }

  /**
   * Returns the sequence number of the oldest unfinished collective. The result is cached, because a rank may cancel
   * many calls at once.
   */
  giveUp(withRefused: boolean): number {
    const counts = ({ refused, summary }: NativeRecord): boolean =>
      (withRefused || !refused) && !isPointToPoint(CallRecord.decode(summary).collective);
    return (this.gaveUpAt ??= this.records(true).find(counts)?.sequence ?? Infinity);
  }

  report(): DirectCalls {
    const pending = this.records(true).filter(({ refused }) => !refused);
    return { rank: this.rank, pending: pending.map(recordOf), recent: this.records(false).map(recordOf) };
  }

  private records(pending: boolean): NativeRecord[] {
    return this.lane.plane.native.records(this.lane.id, this.number, pending);
  }
}
