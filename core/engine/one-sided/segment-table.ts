// One rank's segments, at its engine.
import { ErrorCode, type AddSegment, type Extent, type Failure } from "../../../common/api.js";
import { OfframpError, fromFailure } from "../../../common/errors.js";
import { MAX_SEGMENTS } from "../../../common/limits.js";
import type { Link } from "../../links/link.js";
import type { SegmentStore, StoredSegment } from "../../memory/store.js";
import { Memory } from "../memory.js";
import { ServedSegment } from "./served-segment.js";

/** A rank's own memory. The extent's `segment` is a region that its home agent has granted. */
export const homeMemory = (home: Link, { segment: region, offset, length }: Extent): Memory =>
  new Memory(home.reach({ region, offset, length }));

export class SegmentTable {
  /** Counts the segments added so far. */
  serial = 0;
  /** The value is undefined while a segment is being opened, which reserves its number. */
  private readonly segments = new Map<number, ServedSegment | undefined>();
  private closure: Failure | undefined;

  constructor(
    private readonly rank: number,
    private readonly home: Link,
    /** Unset on a host. */
    private readonly store: SegmentStore | undefined,
  ) {}

  async add({ segment: id, place }: AddSegment, user: string): Promise<{ segment: ServedSegment; created: boolean }> {
    if (!place) throw new OfframpError("INVALID_ARGUMENT", "the request says nothing of the segment's memory");
    if (this.segments.has(id)) {
      const message = `rank ${this.rank} already has a segment ${id}; delete it, or pick another number`;
      throw new OfframpError("FAILED_PRECONDITION", message);
    }
    if (this.segments.size >= MAX_SEGMENTS) {
      throw new OfframpError("RESOURCE_EXHAUSTED", `a rank may have ${MAX_SEGMENTS} segments in a group; delete some`);
    }
    if (place.$case === "memory")
      return { segment: this.insert(id, homeMemory(this.home, place.memory)), created: true };
    if (!this.store) {
      const message = `rank ${this.rank} is served by its host, and can have no segment on a DPU; join with placement "dpu"`;
      throw new OfframpError("FAILED_PRECONDITION", message);
    }
    this.segments.set(id, undefined);
    const stored = await this.store.open({ user, ...place.dpu }).finally(() => this.segments.delete(id));
    const { region, created } = stored;
    const memory = new Memory({ region, offset: 0, length: region.length });
    if (!this.closure) return { segment: this.insert(id, memory, stored), created };
    stored.close();
    throw fromFailure(this.closure);
  }

  /** Throws unless `origin` may access the segment. A segment whose serial is `asOf` or higher counts as missing. */
  find(id: number, origin = this.rank, asOf = Infinity): ServedSegment {
    if (this.closure) throw fromFailure(this.closure);
    const segment = this.segments.get(id);
    if (!segment || segment.serial >= asOf) throw fromFailure(this.missing(id));
    if (origin === this.rank || segment.reach === "all" || segment.reach.has(origin)) return segment;
    const message = `${segment.name} is not registered with rank ${origin}; rank ${this.rank} must register it first`;
    throw new OfframpError("PERMISSION_DENIED", message, { ranks: [this.rank] });
  }

  slice({ segment, offset, length }: Extent, origin?: number, asOf?: number): Memory {
    return this.find(segment, origin, asOf).slice(offset, length);
  }

  drop(id: number, then: () => void): void {
    const segment = this.find(id);
    this.segments.delete(id);
    segment.close(this.missing(id), then);
  }

  /** `then` is called once no copy touches any segment. */
  close(failure: Failure, then: () => void): void {
    this.closure ??= failure;
    const segments = [...this.segments.values()].filter((segment) => segment !== undefined);
    let open = segments.length + 1;
    const closed = (): void => void (--open === 0 && then());
    this.segments.clear();
    for (const segment of segments) segment.close(failure, closed);
    closed();
  }

  private insert(id: number, memory: Memory, stored?: StoredSegment): ServedSegment {
    const segment = new ServedSegment(`segment ${id} of rank ${this.rank}`, memory, this.serial++, stored);
    this.segments.set(id, segment);
    return segment;
  }

  private missing(id: number): Failure {
    const message = `rank ${this.rank} has no segment ${id}: it has been deleted, or not yet made`;
    return { code: ErrorCode.NOT_FOUND, message, ranks: [this.rank] };
  }
}
