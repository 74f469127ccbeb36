// Checks a CallRequest, and converts it to a session's Call.
import { Call, Collective, DataType, Placement, type CallRequest } from "../../../common/api.js";
import { elementBytes } from "../../../common/calls/datatypes.js";
import { isPointToPoint, traitsOf } from "../../../common/calls/collectives.js";
import { nameOf } from "../../../common/names.js";
import { OfframpError, invalid } from "../../../common/errors.js";
import { MAX_INLINE_BYTES } from "../../../common/limits.js";
import { shapeOf, sum } from "../../../common/calls/shape.js";
import { formatBytes } from "../../../common/units.js";
import { checkJoin } from "../memberships.js";

/** How the input and the result travel. */
export type Form = "values" | "data" | "stream" | "shared";

export interface CheckedRequest {
  readonly request: CallRequest;
  readonly form: Form;
  /** With no group and no operands. */
  readonly call: Call;
  /** For `shared`, both are 0. */
  readonly inputBytes: number;
  readonly resultBytes: number;
}

/** The number of elements in the rank's result, for an input of `count`. `shapeOf` refuses invalid counts later. */
function resultCount(request: CallRequest, count: number): number {
  const { collective, rank, size, root, counts, receiveCounts, receiveCount } = request;
  const [all, own] = counts.length > 0 ? [sum(counts), counts[rank] ?? 0] : [size * count, Math.floor(count / size)];
  const traits = traitsOf(collective);
  if (!traits) return count;
  if (traits.result === "root" && rank !== root) return 0;
  // A rank with no input can only say how much it expects.
  if (traits.input === "root" && rank !== root) {
    return receiveCount ?? (traits.layout === "scatter" ? counts[rank] : undefined) ?? count;
  }
  const exchange = receiveCounts.length > 0 ? sum(receiveCounts) : count;
  return { vector: count, gather: all, scatter: own, exchange }[traits.layout];
}

function formOf({ values, data, buffer, into, type }: CallRequest, streamed: boolean): Form {
  const given = Object.entries({ values: values.length, data: data.length, shared: buffer ?? into, stream: streamed });
  const forms = given.flatMap(([form, present]) => (present ? (form as Form) : []));
  if (forms.length > 1)
    throw invalid("give the input once: as values, as data, as a buffer, or in a stream's messages");
  // A rank that only receives has no input.
  return forms[0] ?? (type ? "data" : "values");
}

/** Makes every check that needs no other rank. `streamedBytes` is given for CallStream. */
export function checkRequest(request: CallRequest, streamedBytes?: number): CheckedRequest {
  const { collective, rank, size, values, data, buffer, into, reproducible } = request;
  checkJoin({ ...request, name: request.group });
  if (!collective) throw invalid("the call names no collective; set one, such as COLLECTIVE_ALLREDUCE");
  if (isPointToPoint(collective)) throw invalid(`${nameOf(Collective, collective)} needs a Session`);
  const form = formOf(request, streamedBytes !== undefined);
  if (form === "values" && request.type && request.type !== DataType.F64) {
    throw invalid(`values are f64, and the type is ${nameOf(DataType, request.type)}; give that type's bytes in data`);
  }
  const type = form === "values" ? DataType.F64 : request.type;
  const { op, root, counts, receiveCounts } = request;
  const call = Call.create({ collective, type, op, root, counts, receiveCounts, reproducible });
  const member = { rank, size, reproducible };
  if (form === "shared") {
    shapeOf(call, { buffer: buffer?.length ?? 0, into: into?.length }, member);
    return { request, form, call, inputBytes: 0, resultBytes: 0 };
  }
  const width = type in DataType ? elementBytes(type) : 1;
  const inputBytes = streamedBytes ?? data.length + width * values.length;
  const resultBytes = width * resultCount(request, Math.floor(inputBytes / width));
  shapeOf(call, { buffer: inputBytes, into: resultBytes }, member);
  if (form !== "stream" && Math.max(inputBytes, resultBytes) > MAX_INLINE_BYTES) {
    const [what, bytes] = inputBytes > MAX_INLINE_BYTES ? ["input", inputBytes] : ["result", resultBytes];
    const limit = `one message may carry ${formatBytes(MAX_INLINE_BYTES)}; use CallStream, or shared memory`;
    throw new OfframpError("RESOURCE_EXHAUSTED", `rank ${rank}'s ${what} has ${bytes} bytes, and ${limit}`, {
      ranks: [rank],
    });
  }
  return { request, form, call, inputBytes, resultBytes };
}

/** Describes the arguments that must stay the same for all calls of a lease. */
export const termsOf = ({ size, rendezvous, placement }: CallRequest): string =>
  `size ${size}, rendezvous ${JSON.stringify(rendezvous)} and placement ${nameOf(Placement, placement || Placement.DPU)}`;
