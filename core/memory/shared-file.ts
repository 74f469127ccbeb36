// Shared memory with a path, for clients that cannot receive a descriptor. Unlike a memfd it cannot be sealed, and it
// outlives an agent that is killed.
import { randomBytes } from "node:crypto";
import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  futimesSync,
  lstatSync,
  openSync,
  readdirSync,
  rmSync,
} from "node:fs";
import { join } from "node:path";
import { OfframpError } from "../../common/errors.js";
import { system } from "../native/system.js";
import { Region } from "./region.js";

const FOLDER = "/dev/shm";
const NAME = /^offramp-[0-9a-f]{32}$/;
/** The unit of `Stats.blocks`. */
const BLOCK_BYTES = 512;

const linked = new Set<SharedFile>();
process.on("exit", () => linked.forEach((file) => file.unlink()));

export class SharedFile {
  readonly path = join(FOLDER, `offramp-${randomBytes(16).toString("hex")}`);
  readonly region: Region;

  /** Only `uid` and the agent can open it. Its pages are not yet reserved. */
  constructor(length: number, uid: number) {
    // mmap refuses a length of 0.
    const fd = system().createSharedFile(this.path, Math.max(length, 1), uid);
    linked.add(this);
    try {
      this.region = Region.adoptFile(fd, length);
    } catch (error) {
      this.unlink();
      throw error;
    }
  }

  /** Throws if the client has truncated the file, or punched holes in it. */
  check(): void {
    const { size, blocks, mode } = fstatSync(this.region.fd);
    const shared = (mode & constants.S_IRWXU) !== 0;
    if (shared && Math.min(size, blocks * BLOCK_BYTES) >= this.region.length) return;
    const remedy = 'allocate another, and open it without truncating: O_RDWR, or "r+b"';
    throw new OfframpError("FAILED_PRECONDITION", `${this.path} has been truncated; ${remedy}`);
  }

  /**
   * Whether the file's pages may have been replaced since the last call, as by `cat data >path`. Such a write sets the
   * modification time, and only the file's owner can reset that to 0.
   */
  takeChanged(): boolean {
    if (fstatSync(this.region.fd).mtimeMs === 0) return false;
    futimesSync(this.region.fd, 0, 0);
    return true;
  }

  unlink(): void {
    linked.delete(this);
    rmSync(this.path, { force: true });
  }
}

/** Removes the files of this user's dead agents. A running agent holds a lock on each of its files. */
export function removeAbandonedFiles(): void {
  if (!existsSync(FOLDER)) return;
  for (const name of readdirSync(FOLDER).filter((each) => NAME.test(each))) {
    const path = join(FOLDER, name);
    const facts = lstatSync(path, { throwIfNoEntry: false });
    if (!facts?.isFile() || facts.uid !== process.geteuid!()) continue;
    if (isAbandoned(path)) rmSync(path, { force: true });
  }
}

function isAbandoned(path: string): boolean {
  let fd: number;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  } catch {
    // The file has just been removed, or has mode 0 and can no longer be used.
    return true;
  }
  try {
    return system().tryLock(fd);
  } finally {
    closeSync(fd);
  }
}
