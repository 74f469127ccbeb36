// Finds the group and the segments that a request names, which must be ready before it runs.
import type { Call, OneSided, SessionRequest } from "../../common/api.js";

export type Request = NonNullable<SessionRequest["body"]>;

export function groupOf(request: Request): number | undefined {
  if (request.$case === "join") return undefined;
  if (request.$case === "plan") return request.plan.call?.group;
  const fields = (request as unknown as Record<string, { group?: number }>)[request.$case]!;
  return fields.group;
}

/** Leaves out a call's buffers that are shorter than `minBytes`. */
export function segmentsOf(request: Request, minBytes = 0): number[] {
  const ofCall = (call: Call | undefined): number[] =>
    [call?.buffer?.place, call?.into?.place].flatMap((place) =>
      place?.$case === "range" && place.range.length >= minBytes ? place.range.segment : [],
    );
  switch (request.$case) {
    case "call":
      return ofCall(request.call);
    case "plan":
      return ofCall(request.plan.call);
    case "oneSided":
      return segmentsOfOneSided(request.oneSided);
    case "write":
      return [request.write.segment];
    case "read":
      return request.read.range ? [request.read.range.segment] : [];
    case "free":
      return [request.free.segment];
    default:
      return [];
  }
}

function segmentsOfOneSided({ op }: OneSided): number[] {
  const places =
    op?.$case === "transfer"
      ? op.transfer.pieces.map(({ local }) => local?.place)
      : op?.$case === "passiveSend"
        ? [op.passiveSend.local?.place]
        : op?.$case === "passiveReceive"
          ? [op.passiveReceive.local?.place]
          : op?.$case === "addSegment"
            ? [op.addSegment.place]
            : [];
  return places.flatMap((place) => (place?.$case === "memory" ? place.memory.segment : []));
}
