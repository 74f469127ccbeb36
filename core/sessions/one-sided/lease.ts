import type { Extent, LocalExtent } from "../../../common/api.js";
import { placeOf } from "../../../common/calls/one-sided.js";
import type { Link } from "../../links/link.js";
import { viewOf, type LocalSpan } from "../../memory/region.js";
import type { Segment } from "../segment.js";
import type { Segments } from "../segments.js";

/** The most that travels in a Task. */
const SMALL_BYTES = 4096;

/** Memory of a session that one request lets its engine reach. None of it can be freed until `end`. */
export class Lease {
  private readonly lent: Segment[] = [];
  /** By local: where it is, if in this process. */
  private readonly spans: (LocalSpan | undefined)[] = [];

  constructor(
    private readonly segments: Segments,
    private readonly link: Link,
    /** Where the rank's one-sided segments are, if in this session's memory. */
    private readonly bound: ReadonlyMap<number, Lease>,
  ) {}

  /** Returns the extent as the engine knows it. */
  lend(extent: Extent): Extent {
    const segment = this.segments.resolve(extent);
    const span = { region: segment.region, offset: extent.offset, length: extent.length };
    segment.leases++;
    this.lent.push(segment);
    this.spans.push(span);
    const { region, offset } = this.link.grant(span);
    return { ...extent, segment: region, offset };
  }

  local(local: LocalExtent | undefined): LocalExtent {
    const place = placeOf(local);
    if (place.$case === "memory") return { place: { $case: "memory", memory: this.lend(place.memory) } };
    const { segment, offset, length } = place.segment;
    const whole = this.bound.get(segment)?.spans[0];
    const fits = whole && offset + length <= whole.length;
    this.spans.push(fits ? { region: whole.region, offset: whole.offset + offset, length } : undefined);
    return { place };
  }

  /** The locals' bytes, end to end, if they are few and all here. */
  contents(): Uint8Array | undefined {
    const bytes = this.spans.reduce((sum, span) => sum + (span?.length ?? Infinity), 0);
    return bytes > 0 && bytes <= SMALL_BYTES ? Buffer.concat(this.spans.map((span) => viewOf(span!))) : undefined;
  }

  end(): void {
    for (const segment of this.lent.splice(0)) segment.leases--;
  }
}
