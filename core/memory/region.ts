import { system, type FilePiece } from "../native/system.js";

/** Bytes of a region in this process. */
export interface LocalSpan {
  readonly region: Region;
  readonly offset: number;
  readonly length: number;
}

/** A holder of a grant, which is revoked when the region is released. */
export interface Grantee {
  revoke(region: Region): void;
  /** Revokes the grant if it pinned the region. */
  unpin?(region: Region): void;
}

// An ArrayBuffer holds at most 4 GiB, so a region is viewed through windows. They overlap, so that any span up to the
// stride fits in one window.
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

  /**
   * Takes ownership of a memfd, even if this throws. The memfd is sealed, so no client can shrink it under the agent.
   */
  static adopt(fd: number, length?: number): Region {
    return Region.map("mapShared", fd, length);
  }

  /** Like `adopt`, for a file that can shrink. */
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

  /** Maps pieces of files end to end. `unmapped` is called once the mapping is gone. */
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

  /** Views at most 1 GiB. The view is valid until the region is released and every hold is dropped. */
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

  /** Revokes every grant, and drops the owner's hold. This is not a fence: a transfer may still be running. */
  release(): void {
    if (this.released) return;
    this.released = true;
    for (const grantee of this.grantees) grantee.revoke(this);
    this.drop();
  }
}

export const viewOf = ({ region, offset, length }: LocalSpan): Uint8Array => region.view(offset, length);
