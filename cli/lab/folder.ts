// The lab's folder, and a cleanup process that removes it and the lab's processes however the lab ends.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { OfframpError, messageOf } from "../../common/errors.js";
import { LAB_FOLDER_PREFIX } from "./lab-file.js";

/** A Unix socket's path holds 107 bytes, of which the lab's own names take up to this many. */
const MAX_PARENT_BYTES = 107 - `/${LAB_FOLDER_PREFIX}XXXXXX/dpu99-9/agent.sock.lane`.length;
const MARK = "OFFRAMP_STARTED_IN";

// The script waits for its stdin to close, which happens even on `kill -9` of the lab. It finds the lab's processes by
// a variable in their environment, which they keep even if they lose their parent or leave their process group.
const CLEANUP_SCRIPT = `
  read -r _
  folder=$1
  marked() { grep -lszxF -e "${MARK}=$folder" /proc/[0-9]*/environ | cut -d/ -f3; }
  pids=$(marked)
  [ -z "$pids" ] || kill -TERM $pids
  for tenth in $(seq 40); do
    [ -z "$pids" ] && break
    [ "$tenth" -le 30 ] || kill -KILL $pids
    sleep 0.1
    pids=$(marked)
  done
  rm -rf -- "$folder"`;

/** A process with this in its environment ends with the lab, and so do its descendants. */
export const markOf = (folder: string): Record<string, string> => ({ [MARK]: folder });

export interface LabFolder {
  readonly path: string;
  /** Ends every marked process, and removes the folder. */
  remove(): Promise<void>;
}

export async function createFolder(): Promise<LabFolder> {
  const parent = Buffer.byteLength(resolve(tmpdir())) <= MAX_PARENT_BYTES ? resolve(tmpdir()) : "/tmp";
  let path: string;
  try {
    path = mkdtempSync(join(parent, LAB_FOLDER_PREFIX));
  } catch (cause) {
    const message = `cannot make the lab's folder: ${messageOf(cause)}. Set TMPDIR to a writable folder.`;
    throw new OfframpError("UNAVAILABLE", message, { cause });
  }
  const cleaner = spawn("/bin/sh", ["-c", CLEANUP_SCRIPT, "offramp-cleaner", path], {
    stdio: ["pipe", "ignore", "ignore"],
    env: { PATH: `${process.env.PATH}:/usr/bin:/bin` },
    detached: true,
  });
  const done = once(cleaner, "exit");
  await Promise.race([once(cleaner, "spawn"), done]);
  return {
    path,
    async remove() {
      cleaner.stdin.destroy();
      await done;
      // In case the cleaner was itself killed.
      rmSync(path, { recursive: true, force: true });
    },
  };
}
