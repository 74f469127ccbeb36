// Validates a direct rank's call, which is untrusted. The data plane caches the result for calls of the same shape.
import { Call, CallRecord, Collective, Failure, type Operand } from "../../../common/api.js";
import { isPointToPoint } from "../../../common/calls/collectives.js";
import { OfframpError, fromFailure, invalid, toFailure } from "../../../common/errors.js";
import { RankArguments, Submit } from "../../../common/agents/internal.js";
import { MAX_CALLS_IN_FLIGHT, MAX_TEXT_LENGTH, SMALL_BUFFER_BYTES } from "../../../common/limits.js";
import { shapeOf } from "../../../common/calls/shape.js";
import { checkInFlight, checkTimeout, wrongSequence } from "../../../common/calls/start-rules.js";
import { formatBytes } from "../../../common/units.js";
import type { NativeShape, LaneState } from "../../native/plane.js";

const NOTHING = new Uint8Array();
const NONE = { offset: 0, length: 0 };

/** The rank that makes the call. */
export interface Caller {
  readonly rank: number;
  readonly size: number;
  readonly reproducible: boolean;
  readonly timeoutMs: number;
}

export interface Limits {
  readonly user: string;
  readonly maxCalls: number;
  readonly maxBytes: number;
}

function lengthOf(operand: Operand | undefined, { maxBytes }: Limits): number {
  const place = operand?.place;
  const length = place?.$case === "pointer" ? place.pointer.length : place?.$case === "zeros" ? place.zeros : 0;
  if (length > SMALL_BUFFER_BYTES !== (place?.$case === "pointer")) {
    throw invalid(`a buffer travels inline if it has up to ${formatBytes(SMALL_BUFFER_BYTES)}, and else as a pointer`);
  }
  if (length <= maxBytes) return length;
  const message = `a buffer of ${formatBytes(length)} is larger than its host's memory; split the call`;
  throw new OfframpError("RESOURCE_EXHAUSTED", message);
}

/** Each DPU applies limits.calls to a user's direct calls by itself, as the host's agent never sees them. */
function checkLaneState(call: Call, { sequence, next, pending, ofUser }: LaneState, { user, maxCalls }: Limits): void {
  // A split goes through the host's agent and takes a sequence number there, so the numbers here may have gaps.
  const follows = sequence >= next && sequence <= next + MAX_CALLS_IN_FLIGHT;
  if (!follows && !isPointToPoint(call.collective)) throw wrongSequence(sequence, next);
  checkInFlight(pending);
  if (ofUser < maxCalls) return;
  const remedy = "wait for some calls, or raise that limit in the agent's config";
  throw new OfframpError(
    "RESOURCE_EXHAUSTED",
    `limits.calls is ${maxCalls} per user, and ${user} holds ${ofUser}; ${remedy}`,
  );
}

/**
 * The fields that the data plane needs even for a refused call. An unknown collective becomes 0, so that a rank cannot
 * create new metric series.
 */
function outlineOf({ collective, root }: Call, { type, op }: Pick<Call, "type" | "op">, bytes: number) {
  const summary = CallRecord.encode(CallRecord.create({ collective, type, op, root, bytes })).finish();
  const [pointToPoint, receives] = [isPointToPoint(collective), collective === Collective.RECEIVE];
  return { summary, pointToPoint, receives, collective: collective in Collective ? collective : 0, bytes };
}

/** Returns the call's shape, or throws the error to refuse it with. */
export function checkCall(call: Call, state: LaneState, caller: Caller, limits: Limits): NativeShape {
  checkLaneState(call, state, limits);
  if (call.refusal) throw fromFailure(call.refusal);
  const [buffer, into] = [lengthOf(call.buffer, limits), call.into && lengthOf(call.into, limits)];
  const { args, input, output } = shapeOf(call, { buffer, into }, caller);
  return Object.assign(outlineOf(call, args.signature!, Math.max(buffer, into ?? 0)), {
    refusal: NOTHING,
    args: RankArguments.encode(args).finish(),
    addressing: Submit.encode(Submit.create({ peer: call.root, tag: call.tag })).finish(),
    hasInto: into !== undefined,
    // A result that comes back in a message replaces all of the output, so the engine must fill in all of it.
    inPlace: into === undefined && (output.length === 0 || buffer > SMALL_BUFFER_BYTES),
    input,
    output,
    timeoutMs: checkTimeout(call.timeoutMs, caller.timeoutMs),
  });
}

/** The shape of a refused call. `caller` is undefined if the lane has no such group. */
export function refusalOf(call: Call, thrown: unknown, caller: Caller | undefined): NativeShape {
  const { code, message } = toFailure(thrown);
  const blame = caller ? { ranks: [caller.rank], refused: true } : { ranks: [] };
  const refusal = { code, message: message.slice(0, MAX_TEXT_LENGTH), ...blame };
  return {
    ...outlineOf(call, call, 0),
    refusal: Failure.encode(refusal).finish(),
    args: RankArguments.encode(RankArguments.create({ rank: caller?.rank ?? 0, refusal })).finish(),
    addressing: NOTHING,
    hasInto: false,
    inPlace: false,
    input: NONE,
    output: NONE,
    timeoutMs: caller?.timeoutMs ?? 0,
  };
}
