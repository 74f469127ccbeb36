// Enforces each user's share of the pool. Puts in progress count, even those that root makes for the user. So do
// removed segments that are still being read.
//
// A put may borrow as much as the segment that it replaces, so that a user at the limit can still save a checkpoint. A
// user therefore holds at most twice the share, unless the user held more when the pool opened.
import type { PoolUsage } from "../../common/api.js";
import { OfframpError } from "../../common/errors.js";
import { formatBytes } from "../../common/units.js";
import { printable } from "../../core/platform/text.js";
import type { IndexEntry } from "./index-format.js";
import { sizeOf } from "./space.js";

/** Bounded because every change rewrites the whole index. */
const MAX_NAMED_SEGMENTS = 16_384;

export interface Allocation extends IndexEntry {
  /** An unlinked segment has been replaced or removed, but is still being read. */
  stage: "draft" | "named" | "unlinked";
}

const bytesOf = (allocations: readonly Allocation[]): number =>
  allocations.reduce((sum, { extents }) => sum + sizeOf(extents), 0);

const exhausted = (message: string): OfframpError => new OfframpError("RESOURCE_EXHAUSTED", message);

export class Shares {
  private readonly byUser = new Map<string, Set<Allocation>>();
  /** Each user's share of the names. In a large pool, names would run out before space. */
  private readonly names: number;

  constructor(
    readonly bytes: number,
    private readonly poolBytes: number,
  ) {
    this.names = Math.floor(MAX_NAMED_SEGMENTS * Math.max(0.5, bytes / poolBytes));
  }

  add(allocation: Allocation): void {
    this.byUser.set(allocation.user, (this.byUser.get(allocation.user) ?? new Set<Allocation>()).add(allocation));
  }

  delete(allocation: Allocation): void {
    const held = this.byUser.get(allocation.user)!;
    held.delete(allocation);
    if (held.size === 0) this.byUser.delete(allocation.user);
  }

  usage(): PoolUsage[] {
    return [...this.byUser.keys()].sort().map((user) => ({ user, usedBytes: bytesOf(this.of(user)) }));
  }

  /** Throws if a new draft of `bytes` would exceed the user's share. */
  checkBytes(user: string, name: string, bytes: number): void {
    // If the share is the whole pool, "the pool is full" is the more useful error.
    if (this.bytes === this.poolBytes) return;
    const [held, named] = [bytesOf(this.of(user)), this.of(user, "named")];
    const largestDrafts = new Map([[name, bytes]]);
    for (const draft of this.of(user, "draft")) {
      largestDrafts.set(draft.name, Math.max(largestDrafts.get(draft.name) ?? 0, sizeOf(draft.extents)));
    }
    const borrowed = named.reduce(
      (sum, old) => sum + Math.min(sizeOf(old.extents), largestDrafts.get(old.name) ?? 0),
      0,
    );
    // A user who is already over the share may replace segments, but may not grow.
    if (held + bytes - borrowed <= Math.max(this.bytes, bytesOf(named))) return;
    const copying = held - bytesOf(named);
    throw exhausted(
      `a user's share of the pool is ${formatBytes(this.bytes)}, and ${printable(user)} holds ${formatBytes(held)}` +
        `${copying > 0 ? ` (${formatBytes(copying)} in copies under way)` : ""} and asks for ${formatBytes(bytes)}; ` +
        "remove some of that user's segments, or raise pool.share_bytes in the DPU's config",
    );
  }

  /** Throws if the user may not add a name. `all` is the number of names in the pool. */
  checkNames(user: string, all: number): void {
    if (all >= MAX_NAMED_SEGMENTS) {
      throw exhausted(`a pool holds at most ${MAX_NAMED_SEGMENTS} named segments; remove some`);
    }
    const { length } = this.of(user, "named");
    if (length < this.names) return;
    throw exhausted(
      `a user's share of the pool is ${this.names} named segments, and ${printable(user)} has ${length}; remove some`,
    );
  }

  private of(user: string, stage?: Allocation["stage"]): Allocation[] {
    return [...(this.byUser.get(user) ?? [])].filter((allocation) => !stage || allocation.stage === stage);
  }
}
