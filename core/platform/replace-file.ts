import { chmodSync, chownSync, renameSync, rmSync, writeFileSync } from "node:fs";

/** A reader, or a crash, finds the old file or the new one, and never part of either. `mode` ignores the umask. */
export function replaceFile(file: string, text: string, { mode = 0o644, gid = -1 } = {}): void {
  const partial = `${file}.new`;
  rmSync(partial, { force: true });
  writeFileSync(partial, text, { mode: 0o600, flag: "wx", flush: true });
  if (gid >= 0) chownSync(partial, -1, gid);
  chmodSync(partial, mode);
  renameSync(partial, file);
}
