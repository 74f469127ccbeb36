// Running the user's compilers, for the C library, the GASPI library and the MPI shim.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { OfframpError, messageOf } from "../../common/errors.js";

const COMPILE_TIMEOUT_MS = 10 * 60_000;

export const cCompiler = (named?: string): string => named || process.env.CC || "cc";

/** The program and its flags: `command` may have flags in it, as $CC may. */
export const wordsOf = (command: string): string[] => (existsSync(command) ? [command] : command.trim().split(/\s+/));

/** Returns what it prints. */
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

/** Names a build in the cache after all that went into it. */
export const digestOf = (parts: (string | Buffer)[]): string =>
  parts
    .reduce((hash, part) => hash.update(part), createHash("sha256"))
    .digest("hex")
    .slice(0, 16);

export const complaintOf = (error: unknown): string =>
  (error as { stderr?: string }).stderr?.trim() || messageOf(error);

/** Returns what throws a compiler's failure as ours. */
export const buildFailure =
  (what: string, remedy: string) =>
  (cause: unknown): never => {
    throw new OfframpError("UNAVAILABLE", `cannot build ${what}: ${complaintOf(cause)}\n${remedy}`, { cause });
  };
