// Locks the pool's folder, opens its files, and replaces its index atomically.
import { constants as files } from "node:fs";
import { mkdir, open, readdir, rename, rm, statfs, type FileHandle } from "node:fs/promises";
import { constants } from "node:os";
import { dirname, join } from "node:path";
import { OfframpError, messageOf } from "../../common/errors.js";
import { Region } from "../../core/memory/region.js";
import { system } from "../../core/native/system.js";
import { filesystemOf, type Filesystem } from "./filesystem.js";
import { BLOCK_BYTES, decodeIndex, encodeIndex, type Index } from "./index-format.js";

const PREFIX = "offramp-pool.";
const MEDIA = new Map<number, Medium>([
  [0x01021994, "tmpfs"],
  [0x958458f6, "hugetlbfs"],
]);
const PAGE_BYTES = 4096;
const { ENOSPC, EDQUOT, EOPNOTSUPP } = constants.errno;

type Medium = "disk" | "tmpfs" | "hugetlbfs";
/** A region file is named by its number. */
type FileName = number | "index" | "spare";

export const refusal = (message: string): OfframpError => new OfframpError("FAILED_PRECONDITION", message);

export const MOVE_POOL = "set pool.path to a folder on ext4, XFS, tmpfs or hugetlbfs";

export const diskFull = (path: string, detail: string): OfframpError =>
  new OfframpError(
    "RESOURCE_EXHAUSTED",
    `the disk is full at ${path} (${detail}); free some space there, lower pool.limit_bytes, or move pool.path`,
  );

/** Converts a file system error to an error with a remedy, for the pool at `path`. */
export function explain(cause: unknown, path: string): OfframpError {
  if (cause instanceof OfframpError) return cause;
  const { errno = 0 } = cause as NodeJS.ErrnoException;
  if (errno === -ENOSPC || errno === -EDQUOT) return diskFull(path, messageOf(cause));
  const remedy = "pool.path must be a folder that the agent can write, which under systemd may need ReadWritePaths=";
  return refusal(`cannot use the pool at ${path}: ${messageOf(cause)}; ${remedy}`);
}

async function closing<Result>(file: FileHandle, use: (file: FileHandle) => Promise<Result>): Promise<Result> {
  return use(file).finally(() => file.close());
}

export class Folder {
  /** The unit of space, and the alignment of mappings. */
  readonly blockBytes: number;

  private constructor(
    readonly path: string,
    readonly medium: Medium,
    readonly filesystem: Filesystem,
    private readonly pageBytes: number,
    private readonly handle: FileHandle,
  ) {
    this.blockBytes = Math.max(pageBytes, BLOCK_BYTES);
  }

  /** The kernel releases the lock when the process ends, even after a crash. */
  static async lock(path: string, persistent: boolean): Promise<Folder> {
    const made = await mkdir(path, { recursive: true, mode: 0o700 });
    for (let child = path; made && child.startsWith(made); child = dirname(child)) {
      await closing(await open(dirname(child)), (parent) => parent.sync());
    }
    const { type, bsize } = await statfs(path);
    const medium = MEDIA.get(type) ?? "disk";
    const handle = await open(path, files.O_DIRECTORY);
    try {
      const filesystem = await filesystemOf(handle.fd, persistent);
      if (system().tryLock(handle.fd))
        return new Folder(path, medium, filesystem, medium === "hugetlbfs" ? bsize : PAGE_BYTES, handle);
      throw refusal(`the pool at ${path} is locked by another agent; stop that one, or give each its own pool.path`);
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  pathOf(name: FileName): string {
    return join(this.path, PREFIX + name);
  }

  /** The numbers of the region files that exist. */
  async regions(): Promise<number[]> {
    const suffixes = (await readdir(this.path)).flatMap((name) =>
      name.startsWith(PREFIX) ? name.slice(PREFIX.length) : [],
    );
    return suffixes.filter((suffix) => /^(0|[1-9]\d{0,8})$/.test(suffix)).map(Number);
  }

  /**
   * Creates the file if needed. Checks its owner, because in a shared folder another user may have created it first.
   */
  async open(name: FileName, flags = files.O_RDWR | files.O_CREAT): Promise<FileHandle> {
    const file = await open(this.pathOf(name), flags | files.O_NOFOLLOW | files.O_NONBLOCK, 0o600);
    const stats = await file.stat();
    if (stats.isFile() && stats.uid === process.geteuid!()) return file;
    await file.close();
    throw refusal(`${this.pathOf(name)} is not a file of the agent's user; if it is the pool's, change its owner`);
  }

  /** Reserves disk space for the first `length` bytes of a file. */
  async reserve(fd: number, length: number): Promise<void> {
    try {
      await system().reserve(fd, length);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).errno !== -EOPNOTSUPP) throw error;
      throw refusal(`the pool at ${this.path} is on ${this.filesystem.type}, which cannot reserve space; ${MOVE_POOL}`);
    }
  }

  remove(name: FileName): Promise<void> {
    return rm(this.pathOf(name), { force: true });
  }

  /** Returns undefined if there is no index. */
  async readIndex(): Promise<Index | undefined> {
    try {
      const bytes = await closing(await this.open("index", files.O_RDONLY), (file) => file.readFile());
      return decodeIndex(bytes, this.pathOf("index"));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
      return undefined;
    }
  }

  /**
   * If this throws, the old index remains. Until `sync` finishes, a crash may leave either the old or the new index.
   */
  async writeIndex(index: Index): Promise<void> {
    const bytes = encodeIndex(index, this.pageBytes);
    const { length } = bytes;
    await closing(await this.open("spare"), async (file) => {
      await this.reserve(file.fd, length);
      await file.truncate(length);
      if (this.medium !== "hugetlbfs") return file.writeFile(bytes).then(() => file.sync());
      // Files in hugetlbfs can be mapped, but not written.
      const region = Region.mapFiles([{ fd: file.fd, offset: 0, length }], this.blockBytes, length);
      region.view(0, length).set(bytes);
      region.release();
    });
    await rename(this.pathOf("spare"), this.pathOf("index"));
  }

  /** Syncs the folder. Then reserves space for the next index, so that a full disk cannot prevent a removal. */
  async sync(): Promise<void> {
    await this.handle.sync();
    const reserve = async (): Promise<void> => {
      const { size } = await closing(await this.open("index", files.O_RDONLY), (file) => file.stat());
      await closing(await this.open("spare"), (file) => this.reserve(file.fd, size));
    };
    // The next writeIndex reports any failure.
    await reserve().catch(() => {});
  }

  unlock(): Promise<void> {
    return this.handle.close();
  }
}
