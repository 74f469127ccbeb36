import { execFile } from "node:child_process";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { buildLibrary } from "../../../../clients/c/library.js";
import { libraryArguments } from "../../../../core/native/addons.js";
import { packagePath } from "../../../../common/versions.js";

/** SANITIZE=address,undefined or SANITIZE=thread builds the library into each program, under that sanitizer. */
const { SANITIZE, CC = "cc" } = process.env;

export async function compile(folder: string, source: string, flags?: string[]): Promise<string> {
  const program = join(folder, basename(source, ".c"));
  if (SANITIZE) flags ??= ["-g", "-w", `-fsanitize=${SANITIZE}`, "-fno-sanitize-recover", ...libraryArguments()];
  flags ??= await buildLibrary().then(({ cflags, libs }) => [...cflags, ...libs]);
  const strict = ["-Wall", "-Wextra", "-Werror", "-pthread"];
  await promisify(execFile)(CC, [...strict, packagePath(source), ...flags, "-ldl", "-o", program]);
  return program;
}
