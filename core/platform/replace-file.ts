import { chmodSync, chownSync, closeSync, fsyncSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** Replaces a file atomically and durably. `mode` ignores the umask. */
export function replaceFile(file: string, text: string, { mode = 0o644, gid = -1 } = {}): void {
  const partial = `${file}.new`;
  rmSync(partial, { force: true });
  try {
    writeFileSync(partial, text, { mode: 0o600, flag: "wx", flush: true });
  } catch (error) {
    // Node's message for a full disk names no file.
    if (error instanceof Error && !("path" in error)) error.message += ` '${file}'`;
    throw error;
  }
  if (gid >= 0) chownSync(partial, -1, gid);
  chmodSync(partial, mode);
  renameSync(partial, file);
  // Sync the folder too. Otherwise a power cut could undo the rename, and lose a key that the CA has already recorded.
  const folder = openSync(dirname(file), "r");
  try {
    fsyncSync(folder);
  } finally {
    closeSync(folder);
  }
}
