import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { THOROUGH } from "./thorough.js";

/** Writes a wrapper of the same name into `bin`. In the short form it does not optimise, which is most of a build's time. */
export function quickCompiler(bin: string, name: string): string {
  const real = execFileSync("sh", ["-c", 'command -v "$0"', name], { encoding: "utf8" }).trim();
  const flags = THOROUGH ? "" : "-O0 -U_FORTIFY_SOURCE";
  mkdirSync(bin, { recursive: true });
  writeFileSync(join(bin, name), `#!/bin/sh\nexec "${real}" "$@" ${flags}\n`, { mode: 0o755 });
  return join(bin, name);
}
