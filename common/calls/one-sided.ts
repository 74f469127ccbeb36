// Stateless checks of one-sided requests. The client, its agent and the target's engine all apply them.
import { ErrorCode, type Atomic, type Extent, type Failure, type LocalExtent } from "../api.js";
import type { Notification, Transfer } from "../api.js";
import { OfframpError, invalid } from "../errors.js";
import { MAX_LIST_PIECES, NOTIFICATIONS, QUEUES, QUEUE_ENTRIES } from "../limits.js";

export const WORD_BYTES = 8;

export function checkRank(rank: number, size: number): void {
  if (rank >= size) throw invalid(`there is no rank ${rank} in a group of ${size}`);
}

export function checkQueue(queue: number): void {
  if (queue >= QUEUES) throw invalid(`there is no queue ${queue}; they are numbered from 0 to ${QUEUES - 1}`);
}

export function checkNotificationIds(first: number, count: number): void {
  if (first + count <= NOTIFICATIONS) return;
  throw invalid(`there is no notification ${first + count - 1}; a segment has 0 to ${NOTIFICATIONS - 1}`);
}

export function checkNotification({ id, value }: Notification): void {
  checkNotificationIds(id, 1);
  if (value === 0) throw invalid("a notification's value cannot be 0, which means that there is none");
}

export function checkListLength(pieces: number): void {
  if (pieces > MAX_LIST_PIECES) throw invalid(`a list may have ${MAX_LIST_PIECES} pieces, not ${pieces}; post several`);
}

export function checkTransfer({ queue, rank, pieces, notification }: Transfer, size: number): void {
  checkRank(rank, size);
  checkQueue(queue ?? 0);
  checkListLength(pieces.length);
  if (notification) checkNotification(notification);
}

/** Returns the number of queue entries that the transfer takes. Throws if they do not fit beside `used`. */
export function checkQueueSpace({ queue, pieces, notification }: Transfer, used: number): number {
  const entries = Math.max(1, pieces.length + (notification ? 1 : 0));
  if (used + entries <= QUEUE_ENTRIES) return entries;
  const state = `${used} of its ${QUEUE_ENTRIES} entries are in use, and this needs ${entries}`;
  throw new OfframpError("RESOURCE_EXHAUSTED", `queue ${queue} is full: ${state}; wait on it, then post again`);
}

export function checkAtomic({ offset, operand, expected = operand }: Atomic): void {
  if (offset % WORD_BYTES !== 0) {
    throw invalid(`the atomic is misaligned: its offset is ${offset}, and must be a multiple of ${WORD_BYTES}`);
  }
  if (operand.length !== WORD_BYTES || expected.length !== WORD_BYTES) {
    throw invalid(`an atomic's operand and expected value must be ${WORD_BYTES} bytes each`);
  }
}

/** `what` names the segment in the error message. */
export function checkWithin(offset: number, length: number, what: string, bytes: number): void {
  if (offset + length <= bytes) return;
  throw invalid(`bytes ${offset} to ${offset + length} are out of range: ${what} has ${bytes}`);
}

export function placeOf(local: LocalExtent | undefined): NonNullable<LocalExtent["place"]> {
  if (local?.place) return local.place;
  throw invalid("the request names no local bytes");
}

export function extentOf(local: LocalExtent | undefined): Extent {
  const place = placeOf(local);
  return place.$case === "memory" ? place.memory : place.segment;
}

/** Converts the error that ended a group, because TIMED_OUT and CANCELLED tell a one-sided caller to try again. */
export function asGroupEnded(error: Failure): Failure {
  if (error.code !== ErrorCode.TIMED_OUT && error.code !== ErrorCode.CANCELLED) return error;
  return { ...error, code: ErrorCode.ABORTED, message: `the group has ended: ${error.message}` };
}

/** The group id in a Report's frame. The suffix routes it apart from the rank's collectives. */
export const reportGroupId = (group: string): string => `${group}/reports`;
