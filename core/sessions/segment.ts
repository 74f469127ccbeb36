import { OfframpError } from "../../common/errors.js";
import type { Region } from "../memory/region.js";
import type { SharedFile } from "../memory/shared-file.js";

/** Bytes of a segment that a pending call reads, or writes. */
export interface Use {
  readonly offset: number;
  readonly length: number;
  readonly writes: boolean;
}

export const overlap = (a: Omit<Use, "writes">, b: Omit<Use, "writes">): boolean =>
  Math.max(a.offset, b.offset) < Math.min(a.offset + a.length, b.offset + b.length);

/** Memory that a client shares with its agent, and the requests that are using it. */
export class Segment {
  readonly uses = new Set<Use>();
  /** The number of plans that refer to the segment. */
  plans = 0;
  /** The number of one-sided segments, one-sided requests and pool copies that use it. Their ranges may overlap. */
  grants = 0;

  constructor(
    readonly region: Region,
    private readonly refund: () => void,
    readonly file?: SharedFile,
  ) {}

  /** Truncating a file replaces its pages. The DPU would go on reading the old ones for as long as they are pinned. */
  unpinIfChanged(): void {
    const { region } = this;
    if (this.uses.size + this.grants > 0 || !this.file?.takeChanged()) return;
    for (const grantee of region.grantees) grantee.unpin?.(region);
  }

  /** Throws if the range conflicts with a pending call. Calls run in no fixed order, so the result would be wrong. */
  checkFree(wanted: Use): void {
    for (const use of this.uses) {
      if (!(use.writes || wanted.writes) || !overlap(use, wanted)) continue;
      throw new OfframpError(
        "INVALID_ARGUMENT",
        "the buffer overlaps one that a pending call uses; wait for that call first",
      );
    }
  }

  release(): void {
    if (this.region.released) return;
    this.file?.unlink();
    this.region.release();
    this.refund();
  }
}
