// The interface through which an engine gets segments in the DPU's own memory.
import { OfframpError } from "../../common/errors.js";
import { quoted } from "../platform/text.js";
import type { Region } from "./region.js";

const MAX_NAME_BYTES = 255;

/** A segment of the DPU's pool, while someone has it open. */
export interface StoredSegment {
  readonly region: Region;
  /** True if this open created the segment, filled with zeros. */
  readonly created: boolean;
  /** Resolves once every byte written so far would survive a crash. */
  flush(): Promise<void>;
  /** Releases `region`. A segment with no name gives its space back. */
  close(): void;
}

export interface StoreRequest {
  readonly user: string;
  /** Unset for a segment that lasts only while it is open. */
  readonly name?: string | undefined;
  /** Unset to open an existing segment only. If set, an existing segment must have this length. */
  readonly length?: number | undefined;
}

/** Where an engine gets the segments that live in the DPU's pool. */
export interface SegmentStore {
  open(request: StoreRequest): Promise<StoredSegment>;
}

/** Only named segments go in the pool, which may be on a disk. The others use plain memory. */
export const withPool = (plain: SegmentStore, pool: SegmentStore = plain): SegmentStore => ({
  open: (request) => (request.name === undefined ? plain : pool).open(request),
});

export function checkName(name: string): void {
  if (/^\P{Cc}+$/u.test(name) && Buffer.byteLength(name) <= MAX_NAME_BYTES) return;
  const rule = `1 to ${MAX_NAME_BYTES} bytes, with no control characters`;
  throw new OfframpError("INVALID_ARGUMENT", `${quoted(name)} cannot name a segment; write ${rule}`);
}
