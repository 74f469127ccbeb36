// Detects file systems that are unsafe for a pool. Folder.reserve detects those that cannot reserve space (ramfs, ext2
// and ext3). An overlay's upper file system is not checked.
import { readFile } from "node:fs/promises";

/** Each pattern matches the kernel's name for a type of file system. */
const RISKS: readonly [type: RegExp, risk: string][] = [
  [
    /^(btrfs|zfs|bcachefs|nilfs2)$/,
    "which needs new space for each rewrite, so that a full disk would crash the agent",
  ],
  [
    /^(nfs4?|cifs|smb3|9p|ceph|afs|lustre|gpfs|beegfs|wekafs|virtiofs|vboxsf)$/,
    "where the pool's lock may not hold on other machines, and a fault of the server would crash the agent",
  ],
  [/^fuse(blk)?(\.|$)/, "whose daemon need not reserve space or flush, and would crash the agent by stopping"],
  [/^(vfat|msdos|exfat)$/, "where a power cut can lose the index, and files cannot be kept from other users"],
];

export interface Filesystem {
  /** As in "btrfs" or "fuse.sshfs". */
  readonly type: string;
  /** A clause to follow the type in a message. Undefined if no risk is known. */
  readonly risk: string | undefined;
}

/** Identifies the file system of an open file. statfs would give only a number, without an overlay's options. */
export async function filesystemOf(fd: number, persistent: boolean): Promise<Filesystem> {
  const id = /^mnt_id:\s*(\d+)/m.exec(await readFile(`/proc/self/fdinfo/${fd}`, "utf8"))?.[1];
  const mounts = await readFile("/proc/self/mountinfo", "utf8");
  const [, type = "an unknown file system", options = ""] =
    new RegExp(`^${id} .*? - (\\S+) \\S* (\\S*)`, "m").exec(mounts) ?? [];
  if (persistent && type === "overlay" && /(^|,)(fsync=)?volatile(,|$)/.test(options)) {
    return { type, risk: "which is mounted as volatile, and so ignores every flush" };
  }
  return { type, risk: RISKS.find(([types]) => types.test(type))?.[1] };
}
