// An open pool: its segments and their users. Two rules on the order of writes make a crash harmless:
//
// - New space is zeroed or filled, and synced, before the index refers to it.
// - Space is reused only after the index on disk has stopped referring to it, and nothing maps it.
import type { NamedSegment, PoolStatus, PoolUsage } from "../../common/api.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { formatBytes } from "../../common/units.js";
import type { LocalSpan, Region } from "../../core/memory/region.js";
import { checkName, type SegmentStore, type StoreRequest, type StoredSegment } from "../../core/memory/store.js";
import type { FileSpan } from "../../core/plane/copy.js";
import { printable, quoted } from "../../core/platform/text.js";
import { explain, refusal } from "./folder.js";
import { keyOf } from "./index-format.js";
import { recover, type PoolSettings, type Recovered } from "./recover.js";
import { Shares, type Allocation } from "./shares.js";
import { Semaphore } from "./semaphore.js";

export type Listed = Omit<NamedSegment, "dpu">;

interface Segment extends Allocation {
  /** The reference count: one for the name, and one for each mapping. */
  holds: number;
  connections: number;
  /** The number of connections through which ranks can write to the segment. */
  writers: number;
}

const UNOPENED = { holds: 1, connections: 0, writers: 0 };

/** A segment, mapped for one connection. */
interface Mapped {
  readonly region: Region;
  readonly close: () => void;
}

export interface Handle extends Mapped {
  readonly segment: Listed;
}

/** The new contents of a put, which the index does not list yet. */
export interface Draft extends Handle {
  /** Returns where to write that range. Until it is written, it holds whatever was in its space before. */
  placesOf(offset: number, length: number): (LocalSpan | FileSpan)[];
  /** Starts flushing the bytes written so far, so that `commit` has less to wait for. */
  startFlush(): void;
  /** Flushes the draft, and replaces any segment of the same name. */
  commit(): Promise<void>;
}

const listed = ({ user, name, length, createdMs, connections }: Segment): Listed => ({
  user,
  name,
  length,
  createdMs,
  connections,
});

export class Pool implements SegmentStore {
  private named: ReadonlyMap<string, Segment>;
  private readonly shares: Shares;
  private connections = 0;
  /** Serializes changes to the index. */
  private readonly indexLock = new Semaphore(1);
  /** Node has four threads for blocking work, and a slow disk must not occupy them all. */
  private readonly disk = new Semaphore(2);
  /** Linux reports a failed write once and then marks its pages clean, so no later flush can be trusted. */
  private failure: OfframpError | undefined;

  private constructor(
    private readonly settings: PoolSettings,
    private readonly files: Recovered,
  ) {
    this.named = new Map(files.segments.map((entry) => [keyOf(entry), { ...entry, stage: "named", ...UNOPENED }]));
    const { total } = files.space;
    // With a share of one third, a user who replaces every segment at once still leaves a third for the others.
    const third = Math.ceil(total / 3 / files.folder.blockBytes) * files.folder.blockBytes;
    this.shares = new Shares(Math.min(total, settings.shareBytes ?? third), total);
    for (const segment of this.named.values()) this.shares.add(segment);
  }

  static async open(settings: PoolSettings): Promise<Pool> {
    try {
      return new Pool(settings, await recover(settings));
    } catch (error) {
      throw explain(error, settings.path);
    }
  }

  status(): Omit<PoolStatus, "dpu" | "usage"> {
    const { path, persistent } = this.settings;
    const { free, total } = this.files.space;
    const counts = {
      usedBytes: total - free,
      freeBytes: free,
      shareBytes: this.shares.bytes,
      segments: this.named.size,
      connections: this.connections,
    };
    const { folder, warning } = this.files;
    return { path, persistent, medium: folder.medium, ...counts, error: this.failure?.message ?? "", warning };
  }

  usage(): PoolUsage[] {
    return this.shares.usage();
  }

  list(): Listed[] {
    return [...this.named.values()].map(listed);
  }

  async open({ user, name = "", length }: StoreRequest): Promise<StoredSegment> {
    checkName(name);
    return this.indexLock.run(async () => {
      const created = length !== undefined && !this.named.has(keyOf({ user, name }));
      if (created) {
        const { segment, region, close } = await this.allocate(user, name, length, true);
        await this.flush(region)
          .then(() => this.updateIndex(segment, segment))
          .finally(close);
      }
      const segment = this.find(user, name);
      if (length !== undefined && length !== segment.length) {
        throw refusal(
          `the segment ${quoted(name)} has ${segment.length} bytes, not ${length}; ask for that length, or remove it`,
        );
      }
      const { region, close } = this.connect(segment, 1);
      return { region, close, created, flush: () => this.flush(region) };
    });
  }

  /** The mapping stays valid even if the segment is removed or replaced. */
  read(user: string, name: string): Handle {
    const segment = this.find(user, name);
    return { ...this.connect(segment, 0), segment: listed(segment) };
  }

  async draft(user: string, name: string, length: number): Promise<Draft> {
    checkName(name);
    this.checkClosed({ user, name });
    const { segment, region, close } = await this.allocate(user, name, length, false);
    let flushing: Promise<unknown> | undefined;
    // `this.failure` records a failure, and the next flush reports it.
    const startFlush = (): void => {
      flushing ??= this.flush(region)
        .catch(() => {})
        .then(() => (flushing = undefined));
    };
    const commit = async (): Promise<void> => {
      region.hold();
      // Wait for the earlier flush, because Linux reports a failed write to only one of two concurrent flushes.
      await Promise.resolve(flushing)
        .then(() => this.flush(region))
        .then(() => this.indexLock.run(() => this.updateIndex(segment, segment)))
        .finally(() => region.drop());
    };
    const placesOf = (offset: number, length: number): (LocalSpan | FileSpan)[] =>
      this.files.regions.placesOf(segment.extents, { region, offset, length });
    return { region, close, placesOf, startFlush, commit, segment: { ...listed(segment), connections: 0 } };
  }

  remove(user: string, name: string): Promise<Listed> {
    return this.indexLock.run(async () => {
      const segment = this.find(user, name);
      await this.updateIndex(segment, undefined);
      return listed(segment);
    });
  }

  /** Unlocks the folder. No segment may be open. */
  async close(): Promise<void> {
    await this.indexLock.run(() => this.files.regions.close());
    await this.files.folder.unlock();
  }

  private find(user: string, name: string): Segment {
    checkName(name);
    const segment = this.named.get(keyOf({ user, name }));
    if (segment) return segment;
    throw new OfframpError(
      "NOT_FOUND",
      `${printable(user)} has no segment ${quoted(name)} in the pool; see \`offramp segments list\``,
    );
  }

  /** Refuses to replace or remove a segment that a rank has open, because the rank's later writes would be lost. */
  private checkClosed(key: { user: string; name: string }): void {
    if (this.named.get(keyOf(key))?.writers) {
      throw refusal(`a rank has the segment ${quoted(key.name)} open; try again once the rank has closed it`);
    }
  }

  private async allocate(
    user: string,
    name: string,
    length: number,
    zeroed: boolean,
  ): Promise<Mapped & { segment: Segment }> {
    if (this.failure) throw this.failure;
    const { folder, regions, space } = this.files;
    const bytes = Math.max(1, Math.ceil(length / folder.blockBytes)) * folder.blockBytes;
    this.shares.checkBytes(user, name, bytes);
    if (bytes > space.free) {
      const old = this.named.has(keyOf({ user, name })) ? ", as the old segment stays until the new one is whole" : "";
      throw new OfframpError(
        "RESOURCE_EXHAUSTED",
        `the pool is full: ${formatBytes(bytes)} are needed, and ${formatBytes(space.free)} of ${formatBytes(space.total)} ` +
          `are free${old}; remove some segments, or raise pool.limit_bytes in the DPU's config`,
      );
    }
    const extents = space.take(bytes);
    const segment: Segment = { user, name, length, createdMs: Date.now(), extents, stage: "draft", ...UNOPENED };
    this.shares.add(segment);
    try {
      if (zeroed) await this.disk.run(() => regions.zero(extents));
      return { ...this.connect(segment, 0), segment };
    } catch (error) {
      throw explain(error, folder.path);
    } finally {
      this.drop(segment);
    }
  }

  private connect(segment: Segment, writers: 0 | 1): Mapped {
    const region = this.files.regions.map(segment.extents, segment.length, () => this.drop(segment));
    segment.holds++;
    const count = (change: number): void => {
      this.connections += change;
      segment.connections += change;
      segment.writers += change * writers;
    };
    count(1);
    // `revoke` runs once, when the region is released.
    region.grantees.add({ revoke: () => count(-1) });
    return { region, close: () => region.release() };
  }

  private drop(segment: Segment): void {
    if (--segment.holds > 0) return;
    this.files.space.release(segment.extents);
    this.shares.delete(segment);
  }

  private async flush(region: Region): Promise<void> {
    if (region.released) throw refusal("the segment has been closed");
    if (!this.settings.persistent) return;
    region.hold();
    await this.durably(this.disk.run(() => region.sync())).finally(() => region.drop());
  }

  private async durably(sync: Promise<void>): Promise<void> {
    await sync.catch((cause) => {
      const fault = `the pool's disk at ${this.settings.path} failed a write (${messageOf(cause)})`;
      this.failure ??= refusal(`${fault}; check that disk, and restart the DPU's agent`);
    });
    if (this.failure) throw this.failure;
  }

  /** Points a name at `segment`, or removes the name if `segment` is undefined. The caller must hold `indexLock`. */
  private async updateIndex(key: { user: string; name: string }, segment: Segment | undefined): Promise<void> {
    if (this.failure) throw this.failure;
    this.checkClosed(key);
    const { folder, regions } = this.files;
    const old = this.named.get(keyOf(key));
    if (!old) this.shares.checkNames(key.user, this.named.size);
    const named = new Map(this.named);
    if (segment) named.set(keyOf(key), segment);
    else named.delete(keyOf(key));
    if (this.settings.persistent) {
      await folder.writeIndex({ regionBytes: regions.regionBytes, segments: [...named.values()] }).catch((error) => {
        throw explain(error, folder.path);
      });
      // If this fails, either index may be on disk. That is safe, because a failed pool allocates no more space.
      await this.durably(folder.sync());
    }
    this.named = named;
    if (old) old.stage = "unlinked";
    if (segment) {
      segment.stage = "named";
      segment.holds++;
    }
    if (old) this.drop(old);
  }
}
