// Pinning a large segment for RDMA takes seconds, in which an agent would fall silent and lose every user's groups. So it
// is done on another thread, before the request that needs it is looked at.
import type { OneSided, SessionRequest } from "../../proto/api.js";
import { SMALL_BUFFER_BYTES } from "../../proto/limits.js";
import type { Memberships } from "./memberships.js";
import type { Plans } from "./plans.js";
import type { Segment } from "./segment.js";
import type { Segments } from "./segments.js";

type Request = NonNullable<SessionRequest["body"]>;
type Granting = Extract<Request, { $case: "call" | "start" | "oneSided" }>;

const isGranting = (request: Request): request is Granting =>
  request.$case === "call" || request.$case === "start" || request.$case === "oneSided";

const groupOf = (request: Granting): number =>
  (request.$case === "call" ? request.call : request.$case === "start" ? request.start : request.oneSided).group;

/** The ids of the segments that it lends to the engine. */
function lentBy({ op }: OneSided): number[] {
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

export class Pinning {
  constructor(
    private readonly memberships: Memberships,
    private readonly segments: Segments,
    private readonly plans: Plans,
  ) {}

  /** Returns nothing if the request need not wait. What is wrong with it, or with a pin, comes out when it is run. */
  prepare(request: Request): Promise<void> | undefined {
    if (!isGranting(request)) return undefined;
    const link = this.memberships.peek(groupOf(request))?.port.link;
    if (link?.kind !== "rdma") return undefined;
    const regions = new Set(this.segmentsOf(request).map(({ region }) => region));
    const slow = [...regions].filter((region) => link.isSlowToGrant(region));
    if (slow.length === 0) return undefined;
    // In turn, so that one session takes one of the pool's threads.
    return slow.reduce((earlier, region) => earlier.then(() => link.prepare(region)), Promise.resolve());
  }

  private segmentsOf(request: Granting): Segment[] {
    if (request.$case === "start") return this.plans.peek(request.start.plan)?.granted ?? [];
    const ids =
      request.$case === "oneSided"
        ? lentBy(request.oneSided)
        : [request.call.buffer?.place, request.call.into?.place].flatMap((place) =>
            place?.$case === "range" && place.range.length > SMALL_BUFFER_BYTES ? place.range.segment : [],
          );
    return ids.flatMap((id) => this.segments.peek(id) ?? []);
  }
}
