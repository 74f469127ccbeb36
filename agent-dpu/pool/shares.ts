// How much of the pool each user holds, and whether one may have more.
//
// A put may borrow as much as the segment that it replaces, so that a user who has reached the share can still save a
// checkpoint. Nobody thus holds more than twice the share, unless they had more when the pool opened.
import type { PoolUsage } from "../../common/api.js";
import { OfframpError } from "../../common/errors.js";
import { formatBytes } from "../../common/units.js";
import { printable } from "../../core/platform/text.js";
import type { IndexEntry } from "./index-format.js";
import { sizeOf } from "./space.js";

/** Each change writes the whole index. */
const MAX_NAMED_SEGMENTS = 16_384;

export interface Holding extends IndexEntry {
  /** A former one has been replaced or removed, and is still being read. */
  stage: "draft" | "named" | "former";
}

const bytesOf = (holdings: readonly Holding[]): number =>
  holdings.reduce((sum, { extents }) => sum + sizeOf(extents), 0);

const exhausted = (message: string): OfframpError => new OfframpError("RESOURCE_EXHAUSTED", message);

export class Shares {
  private readonly byUser = new Map<string, Set<Holding>>();
  /** In a large pool, the names would run out before the space. */
  private readonly names: number;

  constructor(
    readonly bytes: number,
    private readonly poolBytes: number,
  ) {
    this.names = Math.floor(MAX_NAMED_SEGMENTS * Math.max(0.5, bytes / poolBytes));
  }

  add(holding: Holding): void {
    this.byUser.set(holding.user, (this.byUser.get(holding.user) ?? new Set<Holding>()).add(holding));
  }

  delete(holding: Holding): void {
    const held = this.byUser.get(holding.user)!;
    held.delete(holding);
    if (held.size === 0) this.byUser.delete(holding.user);
  }

  usage(): PoolUsage[] {
    return [...this.byUser.keys()].sort().map((user) => ({ user, usedBytes: bytesOf(this.of(user)) }));
  }

  /** Before a draft is made. */
  checkBytes(user: string, name: string, bytes: number): void {
    // With no share to speak of, "the pool is full" says more.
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
    // Whoever is over the share already may replace segments, but not grow.
    if (held + bytes - borrowed <= Math.max(this.bytes, bytesOf(named))) return;
    const copying = held - bytesOf(named);
    throw exhausted(
      `a user's share of the pool is ${formatBytes(this.bytes)}, and ${printable(user)} holds ${formatBytes(held)}` +
        `${copying > 0 ? ` (${formatBytes(copying)} in copies under way)` : ""} and asks for ${formatBytes(bytes)}; ` +
        "remove some of that user's segments, or raise pool.share_bytes in the DPU's config",
    );
  }

  /** Before a new name is added to the `all` that there are. */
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

  private of(user: string, stage?: Holding["stage"]): Holding[] {
    return [...(this.byUser.get(user) ?? [])].filter((holding) => !stage || holding.stage === stage);
  }
}
