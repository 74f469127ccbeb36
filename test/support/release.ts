// One build of the amd64 packages for all the test files of a run. vitest.config.js calls `setup`.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { packagePath } from "../../common/versions.js";
import { THOROUGH } from "./thorough.js";

export const PACKAGE = [process.execPath, packagePath("packaging/package.js"), ...(THOROUGH ? [] : ["--no-compress"])];

export function setup() {
  const folder = (process.env.TEST_RELEASE_FOLDER = mkdtempSync(join(tmpdir(), "offramp-release-")));
  return () => rmSync(folder, { recursive: true });
}

/** The packages bundle this Node. Whoever asks first builds them. */
export async function sharedRelease() {
  const folder = process.env.TEST_RELEASE_FOLDER!;
  const build = [...PACKAGE, "--arch", "amd64", "--node", process.execPath, "--out", folder];
  const once = '[ -e paths ] || { "$@" >partial; mv partial paths; }; cat paths';
  const options = { cwd: folder, timeout: 600_000 };
  const { stdout } = await promisify(execFile)("flock", ["lock", "sh", "-ec", once, "sh", ...build], options);
  const path = (ending: string) => stdout.split("\n").find((line) => line.endsWith(ending))!;
  return { tarball: path(".tgz"), rpm: path(".rpm"), deb: path(".deb") };
}
