// Turns the arguments of one-sided calls into messages, and rejects values that protobuf would silently coerce.
import { invalid } from "../../../common/errors.js";
import type { Notification } from "../../../common/api.js";
import { WORD_BYTES } from "../../../common/calls/one-sided.js";
import { checkOptions, integer, show, timeoutOf } from "../arguments.js";
import type { WaitOptions } from "../types.js";
import type * as Api from "./types.js";

export const WAIT_OPTIONS = new Set(["timeoutMs", "signal"]);
const REMOTE_KEYS = new Set(["rank", "segment", "offset"]);
const NOTIFICATION_KEYS = new Set(["segment", "id", "value"]);

export const uint32 = (name: string, value: unknown): number => integer(name, value, 0, 2 ** 32 - 1);
export const byteCount = (name: string, value: unknown): number => integer(name, value, 0, Number.MAX_SAFE_INTEGER);

/** Returns the timeout to send. Undefined means the group's timeout, and 0 polls. */
export function waitOf(options: WaitOptions, known: ReadonlySet<string> = WAIT_OPTIONS): number | undefined {
  checkOptions(options, known);
  const { timeoutMs, signal } = options;
  return timeoutOf({ signal, timeoutMs: timeoutMs === 0 ? undefined : timeoutMs }) || timeoutMs;
}

export function remoteOf(remote: Api.Remote): Required<Api.Remote> {
  if (typeof remote !== "object" || remote === null)
    throw invalid("name the remote place as { rank, segment, offset }");
  checkOptions(remote, REMOTE_KEYS);
  const { rank, segment, offset = 0 } = remote;
  return { rank: uint32("rank", rank), segment: uint32("segment", segment), offset: byteCount("offset", offset) };
}

/** `destination` is the segment that receives the data, if there is one. */
export function notificationOf(notification: Api.Notification, destination: number | undefined): Notification {
  checkOptions(notification, NOTIFICATION_KEYS);
  const { segment = destination, id, value = 1 } = notification;
  if (segment === undefined) throw invalid("say which segment the notification is in");
  return {
    segment: uint32("the notification's segment", segment),
    id: uint32("the notification's id", id),
    value: uint32("the notification's value", value),
  };
}

/** Encodes a 64-bit word. A negative value wraps, so that adding it subtracts. */
export function wordOf(name: string, value: bigint | number): Uint8Array {
  const word = Number.isSafeInteger(value) ? BigInt(value) : value;
  if (typeof word !== "bigint" || word < -(2n ** 63n) || word >= 2n ** 64n) {
    throw invalid(`${name} is ${show(value)}, and must be a whole number that fits in 64 bits`);
  }
  const bytes = Buffer.allocUnsafe(WORD_BYTES);
  bytes.writeBigUInt64LE(BigInt.asUintN(64, word));
  return bytes;
}
