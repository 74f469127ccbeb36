import { system, type FilePiece } from "../native/system.js";

/** Bytes of a region in this process. */
export interface LocalSpan {
  readonly region: Region;
  readonly offset: number;
  readonly length: number;
}

/** Whoever must let go of a region when it is released. */
export interface Grantee {
  revoke(region: Region): void;
  /** Revokes the region if it has pinned it. */
  unpin?(region: Region): void;
}

// An ArrayBuffer holds at most 4 GiB, so a region is seen through windows. Each overlaps the next, so that any span no
// longer than the stride lies within one.
const WINDOW_STRIDE = 2 ** 30;

let lastId = 0;

/** Mapped memory that links can read and write: a segment, or a part of the pool. */
export class Region {
  readonly id = (lastId = (lastId % 0xffff_ffff) + 1);
  readonly grantees = new Set<Grantee>();
  released = false;
  private readonly windows: ArrayBuffer[] = [];
  private holds = 1;
  private unmapped: (() => void) | undefined;

  private constructor(
    readonly mapping: number,
    readonly length: number,
    /** Its memfd or shared file, or -1 if it has none. */
    readonly fd: number,
  ) {}

  /** Takes no memory until it is touched. */
  static createPrivate(length: number): Region {
    return new Region(system().mapPrivate(length), length, -1);
  }

  static createShared(length: number): Region {
    // mmap refuses a length of 0.
    return Region.adopt(system().createMemfd(Math.max(length, 1)), length);
  }

  /** Takes over a sealed memfd, even if this throws. */
  static adopt(fd: number, length?: number): Region {
    return Region.map("mapShared", fd, length);
  }

  /** The same for a file that can shrink. */
  static adoptFile(fd: number, length: number): Region {
    return Region.map("mapSharedFile", fd, length);
  }

  private static map(how: "mapShared" | "mapSharedFile", fd: number, length?: number): Region {
    try {
      length ??= system().sizeOfMemfd(fd);
      return new Region(system()[how](fd, Math.max(length, 1)), length, fd);
    } catch (error) {
      system().discard(fd);
      throw error;
    }
  }

  /** Pieces of files, end to end. `unmapped` is called once nothing can reach them through this region. */
  static mapFiles(pieces: readonly FilePiece[], alignment: number, length: number, unmapped?: () => void): Region {
    const region = new Region(system().mapFiles(pieces, alignment), length, -1);
    region.unmapped = unmapped;
    return region;
  }

  /** Resolves once its files' disk holds every byte written so far. */
  sync(): Promise<void> {
    return system().sync(this.mapping);
  }

  contains(offset: number, length: number): boolean {
    return offset + length <= this.length;
  }

  /** At most 1 GiB. The view is good until the region is released, or for as long as it is held. */
  view(offset: number, length: number): Uint8Array {
    if (length === 0) return new Uint8Array();
    const index = Math.floor(offset / WINDOW_STRIDE);
    const start = index * WINDOW_STRIDE;
    const window = (this.windows[index] ??= system().view(
      this.mapping,
      start,
      Math.min(2 * WINDOW_STRIDE, this.length - start),
    ));
    return new Uint8Array(window, offset - start, length);
  }

  /** Keeps the pages while a copy or a sync uses them, until the matching `drop`. */
  hold(): void {
    this.holds++;
  }

  drop(): void {
    if (--this.holds > 0) return;
    // Detaching returns the memory now, and not whenever the collector runs.
    this.windows.forEach((window) => system().detach(window));
    system().unmap(this.mapping);
    if (this.fd >= 0) system().close(this.fd);
    this.unmapped?.();
  }

  /** Revokes every grant, and gives up the owner's hold. That is no fence: a transfer may still be under way. */
  release(): void {
    if (this.released) return;
    this.released = true;
    for (const grantee of this.grantees) grantee.revoke(this);
    this.drop();
  }
}

export const viewOf = ({ region, offset, length }: LocalSpan): Uint8Array => region.view(offset, length);
