// Builds the shim for one MPI, with that MPI's own compiler wrapper.
import * as fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { cacheFolder } from "../../core/native/addons.js";
import { OfframpError } from "../../common/errors.js";
import { VERSION, packagePath } from "../../common/versions.js";
import { buildFailure, cCompiler, stderrOf, digestOf, run } from "../c/compiler.js";
import { buildLibrary } from "../c/library.js";

export const PRELOAD = "libofframp-mpi.so";
const FLAGS = ["-O2", "-Wall", "-Wextra", "-shared", "-fPIC", "-pthread"];
const C_FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-fPIC"];
const PRELOAD_FLAGS = [...FLAGS, ...C_FLAGS, "-fvisibility=hidden", "-Wl,--as-needed"];
const PRELOAD_SOURCES = ["attach.c", "forward.c", "launchers.c", "lookups.c", "objects.c"];
const SHIM_FLAGS = [
  ...FLAGS,
  "-std=c++17",
  "-fvisibility=hidden",
  "-Wno-deprecated-declarations",
  "-Wl,-rpath,$ORIGIN",
];
/**
 * Linked statically. The system's shared libstdc++ would shadow a newer one that the program loads later, as conda's
 * modules do.
 */
const CXX_RUNTIME = ["-l:libstdc++.a", "-lm", "-Wl,--exclude-libs,ALL"];

const inSources = (...parts: string[]): string => packagePath("clients/mpi", ...parts);
const inPreload = (file: string): string => inSources("preload", file);
const sources = (pattern: RegExp): string[] =>
  fs
    .readdirSync(inSources(), { recursive: true, encoding: "utf8" })
    .filter((file) => pattern.test(file))
    .sort();

/** Runs the plain C compiler, without an MPI wrapper. */
export const runCc = (args: string[]): Promise<string> => run(cCompiler(), args);

/** Returns the preprocessed mpi.h, which identifies the MPI's version, ABI and location. */
async function identify(mpicc: string): Promise<string> {
  const args = ["-E", "-dD", "-include", "mpi.h", "-x", "c", "/dev/null"];
  const header = await run(mpicc, args).catch((cause: NodeJS.ErrnoException) => {
    const why = cause.code === "ENOENT" ? "there is no such program" : stderrOf(cause);
    const remedy = "Name the MPI compiler wrapper that built your program with --mpicc, or load its module.";
    throw new OfframpError("INVALID_ARGUMENT", `cannot read mpi.h with ${mpicc}: ${why}\n${remedy}`, { cause });
  });
  if (/^#define MPI_VERSION +([3-9]|\d\d)/m.test(header)) return header;
  throw new OfframpError("INVALID_ARGUMENT", `${mpicc} is not the compiler wrapper of an MPI of version 3 or later`);
}

/** Writes what the preload will compare with a process's MPI: see preload/identity.h. */
async function recordIdentity(mpicc: string, folder: string): Promise<void> {
  const [program, inputs] = [join(folder, "print_identity"), ["print_identity.c", "objects.c"].map(inPreload)];
  const linked = await run(mpicc, [...C_FLAGS, ...inputs, "-Wl,--trace", "-o", program]);
  // LD_LIBRARY_PATH may lead to another MPI with the same soname.
  const folders = (linked.match(/\/[^\s()]*\/libmpi[^\s()/]*\.so/g) ?? []).map(dirname);
  const LD_LIBRARY_PATH = [...folders, process.env.LD_LIBRARY_PATH].filter(Boolean).join(":");
  fs.writeFileSync(join(folder, "mpi.txt"), await run(program, [], { env: { ...process.env, LD_LIBRARY_PATH } }));
  fs.rmSync(program);
}

async function compile(mpicc: string, folder: string): Promise<void> {
  const { path, cflags } = await buildLibrary();
  const [library, whole] = [join(folder, basename(path)), join(folder, "whole.cc")];
  // Copy the library, so that another node needs only this folder.
  fs.copyFileSync(path, library);
  // The shim compiles several times faster as one unit.
  fs.writeFileSync(
    whole,
    sources(/\.cc$/).reduce((text, file) => `${text}#include "${file}"\n`, ""),
  );
  const inputs = [...cflags, `-I${inSources()}`, whole, library, ...CXX_RUNTIME];
  await run(mpicc, [...SHIM_FLAGS, ...inputs, "-o", join(folder, "shim.so")]);
  await recordIdentity(mpicc, folder);
  const linking = ["-Xlinker", `--version-script=${inPreload("exports.map")}`, "-ldl"];
  await runCc([...PRELOAD_FLAGS, ...PRELOAD_SOURCES.map(inPreload), ...linking, "-o", join(folder, PRELOAD)]);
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
  const digest = digestOf([
    [VERSION, ...PRELOAD_FLAGS, ...SHIM_FLAGS, ...CXX_RUNTIME].join(" "),
    ...sources(/\.(cc?|h|map)$/).map((file) => fs.readFileSync(inSources(file))),
    await identify(mpicc),
    (await buildLibrary()).path,
  ]);
  const folder = join(cache, `mpi-${digest}`);
  const preload = join(folder, PRELOAD);
  if (fs.existsSync(preload)) return preload;
  // Many jobs may start at once, so each builds in its own folder and then renames it. The first rename wins.
  const partial = `${folder}.${crypto.randomUUID()}`;
  try {
    fs.mkdirSync(partial, { recursive: true });
    await compile(mpicc, partial);
    if (!fs.existsSync(preload)) fs.rmSync(folder, { recursive: true, force: true });
    fs.renameSync(partial, folder);
  } catch (cause) {
    if (fs.existsSync(preload)) return preload;
    const remedy = `${mpicc} must be able to compile C++17 (install g++, or on RHEL gcc-c++ and libstdc++-static), and XDG_CACHE_HOME must be writable.`;
    buildFailure(`the MPI shim into ${folder}`, remedy)(cause);
  } finally {
    fs.rmSync(partial, { recursive: true, force: true });
  }
  return preload;
}
