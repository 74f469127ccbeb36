// Runs the user's compilers, for the C library, the GASPI library and the MPI shim.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { OfframpError, messageOf } from "../../common/errors.js";

const COMPILE_TIMEOUT_MS = 10 * 60_000;

export const cCompiler = (named?: string): string => named || process.env.CC || "cc";

/** Splits a command such as $CC into the program and its flags. */
export const wordsOf = (command: string): string[] => (existsSync(command) ? [command] : command.trim().split(/\s+/));

/** Returns the command's standard output. */
export async function run(
  command: string,
  args: string[],
  where: { cwd?: string; env?: NodeJS.ProcessEnv } = {},
): Promise<string> {
  const [program, ...flags] = wordsOf(command);
  const path = where.cwd && program!.includes("/") ? resolve(program!) : program!;
  const options = { timeout: COMPILE_TIMEOUT_MS, maxBuffer: 2 ** 26, ...where };
  return (await promisify(execFile)(path, [...flags, ...args], options)).stdout;
}

/** Hashes a build's inputs, to name its folder in the cache. */
export const digestOf = (parts: (string | Buffer)[]): string =>
  parts
    .reduce((hash, part) => hash.update(part), createHash("sha256"))
    .digest("hex")
    .slice(0, 16);

export const stderrOf = (error: unknown): string => (error as { stderr?: string }).stderr?.trim() || messageOf(error);

/** Returns a catch handler that rethrows a compiler's failure as an OfframpError. */
export const buildFailure =
  (what: string, remedy: string) =>
  (cause: unknown): never => {
    throw new OfframpError("UNAVAILABLE", `cannot build ${what}: ${stderrOf(cause)}\n${remedy}`, { cause });
  };
