import type { Region } from "./region.js";

/** A segment of the DPU's pool, while someone has it open. */
export interface StoredSegment {
  readonly region: Region;
  /** Whether this open made it, zeroed, rather than finding it. */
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
  /** Unset to open only a segment that exists. If one exists, it must have this length. */
  readonly length?: number | undefined;
}

/** Where an engine gets the segments that live in the DPU's pool. */
export interface SegmentStore {
  open(request: StoreRequest): Promise<StoredSegment>;
}
