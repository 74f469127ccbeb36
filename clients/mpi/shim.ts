// Builds the shim for one MPI, with that MPI's own compiler wrapper.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { basename, join, resolve } from "node:path";
import { promisify } from "node:util";
import { cacheFolder } from "../../core/native/addons.js";
import { OfframpError, messageOf } from "../../proto/errors.js";
import { VERSION, packagePath } from "../../proto/versions.js";
import { buildLibrary } from "../c/library.js";

const PRELOAD = "libofframp-mpi.so";
const FLAGS = ["-O2", "-Wall", "-Wextra", "-shared", "-fPIC", "-pthread"];
/** A wrapper adds its MPI to every link, and `--as-needed` takes it out again. */
const PRELOAD_FLAGS = [...FLAGS, "-std=gnu11", "-Wl,--as-needed"];
const SHIM_FLAGS = [
  ...FLAGS,
  "-std=c++17",
  "-fvisibility=hidden",
  "-Wno-deprecated-declarations",
  "-Wl,-rpath,$ORIGIN",
];
const COMPILE_TIMEOUT_MS = 10 * 60_000;

const inSources = (...parts: string[]): string => packagePath("clients", "mpi", ...parts);
const sources = (pattern: RegExp): string[] =>
  fs
    .readdirSync(inSources())
    .filter((file) => pattern.test(file))
    .sort();
const complaintOf = (error: unknown): string => (error as { stderr?: string }).stderr?.trim() || messageOf(error);

async function run(mpicc: string, args: string[]): Promise<string> {
  const [program, ...flags] = fs.existsSync(mpicc) ? [mpicc] : mpicc.trim().split(/\s+/);
  const options = { timeout: COMPILE_TIMEOUT_MS, maxBuffer: 2 ** 26 };
  return (await promisify(execFile)(program!, [...flags, ...args], options)).stdout;
}

/** Its mpi.h, preprocessed, which has its version, its ABI and where it is installed. */
async function identify(mpicc: string): Promise<string> {
  const args = ["-E", "-dD", "-include", "mpi.h", "-x", "c", "/dev/null"];
  const header = await run(mpicc, args).catch((cause: NodeJS.ErrnoException) => {
    const why = cause.code === "ENOENT" ? "there is no such program" : complaintOf(cause);
    const remedy = "Name the MPI compiler wrapper that built your program with --mpicc, or load its module.";
    throw new OfframpError("INVALID_ARGUMENT", `cannot read mpi.h with ${mpicc}: ${why}\n${remedy}`, { cause });
  });
  if (/^#define MPI_VERSION +([3-9]|\d\d)/m.test(header)) return header;
  throw new OfframpError("INVALID_ARGUMENT", `${mpicc} is not the compiler wrapper of an MPI of version 3 or later`);
}

async function compile(mpicc: string, folder: string): Promise<void> {
  const { path, cflags } = await buildLibrary();
  const [library, whole] = [join(folder, basename(path)), join(folder, "whole.cc")];
  // A copy, so that the folder is all that another node needs.
  fs.copyFileSync(path, library);
  // As one unit it compiles several times faster.
  fs.writeFileSync(
    whole,
    sources(/\.cc$/).reduce((text, file) => `${text}#include "${file}"\n`, ""),
  );
  const inputs = [...cflags, `-I${inSources()}`, whole, library, "-lstdc++"];
  await run(mpicc, [...SHIM_FLAGS, ...inputs, "-o", join(folder, "shim.so")]);
  await run(mpicc, [...PRELOAD_FLAGS, inSources("preload.c"), "-ldl", "-o", join(folder, PRELOAD)]);
  fs.rmSync(whole);
}

/** Returns the path to preload. */
export async function buildShim(mpicc: string = process.env.MPICC || "mpicc"): Promise<string> {
  const cache = resolve(cacheFolder());
  if (/[\s:]/.test(cache)) {
    const remedy = "set XDG_CACHE_HOME to a folder that has neither";
    throw new OfframpError(
      "INVALID_ARGUMENT",
      `LD_PRELOAD cannot hold a space or a colon, as ${cache} does; ${remedy}`,
    );
  }
  const digest = createHash("sha256").update([VERSION, ...PRELOAD_FLAGS, ...SHIM_FLAGS].join(" "));
  for (const file of sources(/\.(cc?|h)$/)) digest.update(fs.readFileSync(inSources(file)));
  digest.update(await identify(mpicc)).update((await buildLibrary()).path);
  const folder = join(cache, `mpi-${digest.digest("hex").slice(0, 16)}`);
  const preload = join(folder, PRELOAD);
  if (fs.existsSync(preload)) return preload;
  // Many jobs may start at once, so each builds apart and renames. The first wins.
  const partial = `${folder}.${crypto.randomUUID()}`;
  try {
    fs.mkdirSync(partial, { recursive: true });
    await compile(mpicc, partial);
    if (!fs.existsSync(preload)) fs.rmSync(folder, { recursive: true, force: true });
    fs.renameSync(partial, folder);
  } catch (cause) {
    if (fs.existsSync(preload)) return preload;
    const remedy = `${mpicc} must be able to compile C++17 (install g++), and XDG_CACHE_HOME must be writable.`;
    const message = `cannot build the MPI shim into ${folder}: ${complaintOf(cause)}\n${remedy}`;
    throw new OfframpError("UNAVAILABLE", message, { cause });
  } finally {
    fs.rmSync(partial, { recursive: true, force: true });
  }
  return preload;
}
