import type { Extent, LocalExtent } from "../../../common/api.js";
import { placeOf } from "../../../common/calls/one-sided.js";
import type { Link } from "../../links/link.js";
import { viewOf, type LocalSpan } from "../../memory/region.js";
import type { Segment } from "../segment.js";
import type { Segments } from "../segments.js";

/** Data up to this size travels inside the Task frame. */
const SMALL_BYTES = 4096;

/** The session memory that one request grants to its engine. The client cannot free it until `release`. */
export class Grants {
  private readonly granted: Segment[] = [];
  /** For each local extent: its memory, or undefined if that is not in this process. */
  private readonly spans: (LocalSpan | undefined)[] = [];

  constructor(
    private readonly segments: Segments,
    private readonly link: Link,
    /** The rank's one-sided segments that are in this session's memory, by number. */
    private readonly bound: ReadonlyMap<number, Grants>,
  ) {}

  /** Returns the extent with the region number and offset that the engine uses. */
  grant(extent: Extent): Extent {
    const segment = this.segments.resolve(extent);
    const span = { region: segment.region, offset: extent.offset, length: extent.length };
    segment.grants++;
    this.granted.push(segment);
    this.spans.push(span);
    const { region, offset } = this.link.grant(span);
    return { ...extent, segment: region, offset };
  }

  local(local: LocalExtent | undefined): LocalExtent {
    const place = placeOf(local);
    if (place.$case === "memory") return { place: { $case: "memory", memory: this.grant(place.memory) } };
    const { segment, offset, length } = place.segment;
    const whole = this.bound.get(segment)?.spans[0];
    const fits = whole && offset + length <= whole.length;
    this.spans.push(fits ? { region: whole.region, offset: whole.offset + offset, length } : undefined);
    return { place };
  }

  /** Returns the bytes of all local extents, if they are all in this process and fit in a Task frame. */
  contents(): Uint8Array | undefined {
    const bytes = this.spans.reduce((sum, span) => sum + (span?.length ?? Infinity), 0);
    return bytes > 0 && bytes <= SMALL_BYTES ? Buffer.concat(this.spans.map((span) => viewOf(span!))) : undefined;
  }

  release(): void {
    for (const segment of this.granted.splice(0)) segment.grants--;
  }
}
