// The checks and errors for starting a call. A host agent and a DPU apply the same ones.
import { OfframpError, invalid, messageOf } from "../errors.js";
import { MAX_CALLS_IN_FLIGHT, MAX_TIMEOUT_MS } from "../limits.js";

/** A refused call is answered at once, but the engine keeps it until the other ranks make that call. */
const MAX_UNSETTLED_REFUSALS = 4 * MAX_CALLS_IN_FLIGHT;

export function checkTimeout(timeoutMs: number, fallback: number): number {
  if (timeoutMs <= MAX_TIMEOUT_MS) return timeoutMs || fallback;
  throw invalid(`the timeout is ${timeoutMs} ms, and may be ${MAX_TIMEOUT_MS} at most`);
}

export const unknownGroup = (id: number): OfframpError =>
  new OfframpError("NOT_FOUND", `this session has no group ${id}`);

export const wrongSequence = (sequence: number, next: number): OfframpError =>
  invalid(`the call's sequence is ${sequence}, and should be ${next}`);

export function checkInFlight(pending: number): void {
  if (pending < MAX_CALLS_IN_FLIGHT) return;
  const message = `a rank may have ${MAX_CALLS_IN_FLIGHT} calls in flight on a group; wait for some before starting more`;
  throw new OfframpError("RESOURCE_EXHAUSTED", message);
}

/** Returns the error that ends the group, if the rank already has too many unmatched refusals. */
export function refusalOverflow(rank: number, unsettled: number, refusal: unknown): OfframpError | undefined {
  if (unsettled < MAX_UNSETTLED_REFUSALS) return undefined;
  const message = `rank ${rank} is ${MAX_UNSETTLED_REFUSALS} refused calls ahead of the others: ${messageOf(refusal)}`;
  return new OfframpError("RESOURCE_EXHAUSTED", message, { ranks: [rank] });
}

export const cancellation = (rank: number): OfframpError =>
  new OfframpError("CANCELLED", `rank ${rank} cancelled a call`, { ranks: [rank] });

export const leftWithCallsPending = (rank: number): OfframpError =>
  new OfframpError("PEER_LOST", `rank ${rank} left the group with calls pending`, { ranks: [rank] });

export const lossOf = (rank: number, reason: string): OfframpError =>
  new OfframpError("PEER_LOST", `lost rank ${rank}: ${reason}`, { ranks: [rank] });

/** The reason given for a lost rank when its connection closed without explanation. */
export const CONNECTION_CLOSED = "its process exited, or closed its session";
