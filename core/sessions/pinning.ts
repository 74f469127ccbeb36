// Pins a request's segments for RDMA on another thread, before the request runs. Pinning a large segment takes seconds.
// On the main thread that would stop the agent's heartbeats, and end every user's groups.
import { SMALL_BUFFER_BYTES } from "../../common/limits.js";
import type { Memberships } from "./memberships.js";
import { groupOf, segmentsOf, type Request } from "./dependencies.js";
import type { Plans } from "./plans.js";
import type { Segment } from "./segment.js";
import type { Segments } from "./segments.js";

export class Pinning {
  constructor(
    private readonly memberships: Memberships,
    private readonly segments: Segments,
    private readonly plans: Plans,
  ) {}

  /**
   * Returns undefined if the request need not wait. A bad request or a failed pin is reported when the request runs.
   */
  prepare(request: Request): Promise<void> | undefined {
    if (request.$case !== "call" && request.$case !== "start" && request.$case !== "oneSided") return undefined;
    const link = this.memberships.peek(groupOf(request)!)?.port.link;
    if (link?.kind !== "rdma") return undefined;
    const segments = [...new Set(this.grantedBy(request))];
    for (const segment of segments) segment.unpinIfChanged();
    const slow = segments.map(({ region }) => region).filter((region) => link.isSlowToGrant(region));
    if (slow.length === 0) return undefined;
    // Pin one region at a time, so that a session occupies only one of Node's worker threads.
    return slow.reduce((earlier, region) => earlier.then(() => link.prepare(region)), Promise.resolve());
  }

  private grantedBy(request: Request): Segment[] {
    if (request.$case === "start") return this.plans.peek(request.start.plan)?.granted ?? [];
    return segmentsOf(request, SMALL_BUFFER_BYTES + 1).flatMap((id) => this.segments.peek(id) ?? []);
  }
}
