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

/** A client's memory at its agent, and who is using it. */
export class Segment {
  readonly uses = new Set<Use>();
  /** The plans that refer to it. */
  plans = 0;
  /** The one-sided segments over it, and the one-sided requests that name it. These may overlap anything. */
  leases = 0;

  constructor(
    readonly region: Region,
    private readonly refund: () => void,
    readonly file?: SharedFile,
  ) {}

  /** Pins outlast a file's pages, and the DPU would go on reading the old ones. */
  unpinIfChanged(): void {
    const { region } = this;
    if (this.uses.size + this.leases > 0 || !this.file?.takeChanged()) return;
    for (const grantee of region.grantees) grantee.unpin?.(region);
  }

  /** Calls in flight run in no particular order, so sharing bytes that one of them writes gives wrong numbers. */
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
