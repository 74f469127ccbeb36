// The region files, which hold the pool's bytes. Their space is reserved when the pool opens, because a write to a
// mapped hole on a full disk would be SIGBUS.
import { stat, statfs, type FileHandle } from "node:fs/promises";
import { formatBytes } from "../../common/units.js";
import { Region, type LocalSpan } from "../../core/memory/region.js";
import { system, type FilePiece } from "../../core/native/system.js";
import type { FileSpan } from "../../core/plane/copy.js";
import { checkAvailable } from "../../core/sessions/accounts.js";
import { diskFull, refusal, type Folder } from "./folder.js";
import type { Extent } from "./space.js";

const SECTOR_BYTES = 512;

export class Regions {
  private readonly files: FileHandle[] = [];

  constructor(
    private readonly folder: Folder,
    readonly regionBytes: number,
  ) {}

  /** Throws unless the region files contain all these extents. */
  async check(extents: readonly Extent[]): Promise<void> {
    const ends = new Map<number, number>();
    for (const { number, offset, length } of this.split(extents)) {
      ends.set(number, Math.max(ends.get(number) ?? 0, offset + length));
    }
    for (const [number, end] of ends) {
      const file = this.folder.pathOf(number);
      const size = (await stat(file).catch(() => undefined))?.size;
      if (size !== undefined && size >= end) continue;
      const remedy = "restore the pool's folder from a copy, or move it away to start an empty pool";
      throw refusal(
        `${file} holds segments, and ${size === undefined ? "is missing" : "has been cut short"}; ${remedy}`,
      );
    }
  }

  /** Resizes the files to `total` bytes, keeping their contents. On failure, removes the files that it created. */
  async open(total: number): Promise<void> {
    const { folder, files } = this;
    const wanted = this.split([[0, total]]);
    const existing = new Set(await folder.regions());
    try {
      const lacking: FilePiece[] = [];
      let needed = 0;
      for (const { number, length } of wanted) {
        const file = (files[number] = await folder.open(number));
        const { size, blocks } = await file.stat();
        if (size > length) await file.truncate(length);
        if (size < length || blocks * SECTOR_BYTES < size) lacking.push({ fd: file.fd, offset: 0, length });
        needed += Math.max(0, length - blocks * SECTOR_BYTES);
      }
      for (const number of existing) if (number >= wanted.length) await folder.remove(number);
      await this.checkRoom(needed);
      for (const { fd, length } of lacking) await folder.reserve(fd, length);
      await Promise.all(files.map((file) => file.sync()));
    } catch (error) {
      await this.close();
      for (const { number } of wanted) if (!existing.has(number)) await folder.remove(number);
      throw error;
    }
  }

  async zero(extents: readonly Extent[]): Promise<void> {
    for (const { fd, offset, length } of this.piecesOf(extents)) await system().zeroFile(fd, offset, length);
  }

  map(extents: readonly Extent[], length: number, unmapped: () => void): Region {
    return Region.mapFiles(this.piecesOf(extents), this.folder.blockBytes, length, unmapped);
  }

  /**
   * Returns where to write a span of a segment. Writes go to the files where possible, because a write through a
   * mapping makes the kernel read or zero each page first.
   */
  placesOf(extents: readonly Extent[], span: LocalSpan): (LocalSpan | FileSpan)[] {
    if (this.folder.medium === "hugetlbfs") return [span];
    let start = -span.offset;
    return this.piecesOf(extents).flatMap(({ fd, offset, length }) => {
      const [from, to] = [Math.max(0, -start), Math.min(length, span.length - start)];
      start += length;
      return from < to ? { region: span.region, file: fd, offset: offset + from, length: to - from } : [];
    });
  }

  async close(): Promise<void> {
    await Promise.all(this.files.splice(0).map((file) => file.close()));
  }

  /** Checks beforehand, because a failed attempt would first fill the disk or the memory for everyone else. */
  private async checkRoom(needed: number): Promise<void> {
    const { path, medium } = this.folder;
    const { blocks, bavail, bsize } = await statfs(path);
    // A file system in memory that has no size of its own reports no blocks.
    if (blocks > 0 && needed > bavail * bsize) {
      throw diskFull(path, `the pool needs ${formatBytes(needed)} more, and ${formatBytes(bavail * bsize)} are free`);
    }
    if (medium === "tmpfs") checkAvailable(needed);
  }

  private piecesOf(extents: readonly Extent[]): FilePiece[] {
    return this.split(extents).map(({ number, offset, length }) => ({ fd: this.files[number]!.fd, offset, length }));
  }

  private split(extents: readonly Extent[]): { number: number; offset: number; length: number }[] {
    const { regionBytes } = this;
    const pieces = [];
    for (const [start, bytes] of extents) {
      for (let at = start, length; at < start + bytes; at += length) {
        length = Math.min(start + bytes - at, regionBytes - (at % regionBytes));
        pieces.push({ number: Math.floor(at / regionBytes), offset: at % regionBytes, length });
      }
    }
    return pieces;
  }
}
