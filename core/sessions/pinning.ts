// Pinning a large segment for RDMA takes seconds, in which an agent would fall silent and lose every user's groups. So it
// is done on another thread, before the request that needs it is looked at.
import { SMALL_BUFFER_BYTES } from "../../common/limits.js";
import type { Memberships } from "./memberships.js";
import { groupOf, segmentsOf, type Request } from "./names.js";
import type { Plans } from "./plans.js";
import type { Segment } from "./segment.js";
import type { Segments } from "./segments.js";

export class Pinning {
  constructor(
    private readonly memberships: Memberships,
    private readonly segments: Segments,
    private readonly plans: Plans,
  ) {}

  /** Returns nothing if the request need not wait. What is wrong with it, or with a pin, comes out when it is run. */
  prepare(request: Request): Promise<void> | undefined {
    if (request.$case !== "call" && request.$case !== "start" && request.$case !== "oneSided") return undefined;
    const link = this.memberships.peek(groupOf(request)!)?.port.link;
    if (link?.kind !== "rdma") return undefined;
    const segments = [...new Set(this.grantedBy(request))];
    for (const segment of segments) segment.unpinIfChanged();
    const slow = segments.map(({ region }) => region).filter((region) => link.isSlowToGrant(region));
    if (slow.length === 0) return undefined;
    // In turn, so that one session takes one of the pool's threads.
    return slow.reduce((earlier, region) => earlier.then(() => link.prepare(region)), Promise.resolve());
  }

  private grantedBy(request: Request): Segment[] {
    if (request.$case === "start") return this.plans.peek(request.start.plan)?.granted ?? [];
    return segmentsOf(request, SMALL_BUFFER_BYTES + 1).flatMap((id) => this.segments.peek(id) ?? []);
  }
}
