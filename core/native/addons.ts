// Finds a built addon, or compiles it. npm may skip install scripts and DPUs are often offline, so this needs neither:
// only a C++ compiler, and the headers in our dependencies and in third_party/.
import { execFile, execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, readdirSync, renameSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { OfframpError, messageOf } from "../../common/errors.js";
import { packagePath } from "../../common/versions.js";

const PLANE = ["plane", "plane/collectives", "plane/direct", "plane/execution", "plane/transports", "plane/util"];

/**
 * Each one's folders, without their subfolders, and further files, beside this one. The launcher is a program, built and
 * found alike. `rdma` is apart from the plane, so that rdma-core's headers may come later, or never.
 * `client` also has all of libofframp.
 */
const SOURCES = {
  plane: ["binding", ...PLANE, "kernels/kernels.h", "kernels/gen", "system/shared.h", "system/truncation.h"],
  system: ["system"],
  kernels: ["kernels", "kernels/gen"],
  rdma: [
    "binding/rdma",
    "plane/transports/rdma",
    "plane/util/loop.cc",
    "plane/execution/staging.cc",
    "plane/transports/wire.cc",
    "system/truncation.h",
  ],
  launcher: ["launcher"],
  client: ["client"],
};
type Addon = keyof typeof SOURCES;

/** Contraction stays off: a fused multiply-add would give Arm other bits than x86. */
export const CXXFLAGS = ["-std=c++17", "-O3", "-ffp-contract=off", "-Wall", "-Wextra"];
const ADDON_FLAGS = ["-shared", "-fPIC", "-s", "-fvisibility=hidden", "-DNAPI_VERSION=8", "-DNAPI_CPP_EXCEPTIONS"];
/** It may run as root. */
const PROGRAM_FLAGS = ["-s", "-fPIE", "-pie", "-fstack-protector-strong", "-Wl,-z,relro,-z,now"];
const CFLAGS = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-fPIC", "-pthread", "-fvisibility=hidden"];
/** Of libofframp, wherever it is built. */
export const LIBRARY_FLAGS = [...CFLAGS, "-D_GNU_SOURCE", "-DPB_ENABLE_MALLOC", "-DPB_BUFFER_ONLY"];
const COMPILE_TIMEOUT_MS = 10 * 60_000;

const require = createRequire(import.meta.url);
const packageFolder = (name: string): string => dirname(require.resolve(`${name}/package.json`));
const prebuildsFor = (arch: string): string => packagePath("prebuilds", `linux-${arch}`);
const compiler = (): string => process.env.CXX || "c++";

function filesOf(source: string): string[] {
  const path = packagePath("core/native", source);
  const isCode = (file: string): boolean => /\.(cc|h)$/.test(file);
  return isCode(source)
    ? [path]
    : readdirSync(path)
        .filter(isCode)
        .map((file) => join(path, file));
}

/** The data plane's sources and headers, without the rdma transport. */
export const planeFiles = (): string[] => PLANE.flatMap(filesOf);

const LIBUV = packagePath("third_party/libuv");
const NANOPB = packagePath("third_party/nanopb");
const inLibrary = (...parts: string[]): string => packagePath("clients/c", ...parts);

/** libofframp's sources and headers. The TypeScript client has its own one-sided calls, so its addon leaves those out. */
export function libraryFiles(oneSided = true): string[] {
  const all = readdirSync(inLibrary(), { recursive: true, encoding: "utf8" });
  const files = all.filter((file) => oneSided || !/^one-sided\/|\/(one_sided|pool)\.pb\./.test(file));
  const paths = [...files.map((file) => inLibrary(file)), ...readdirSync(NANOPB).map((file) => join(NANOPB, file))];
  return paths.filter((path) => /\.(c|h|map)$/.test(path)).sort();
}

/** What a C compiler needs to build libofframp, or to build it into something else. */
export function libraryArguments(oneSided = true): string[] {
  const folders = [inLibrary(), inLibrary("gen"), NANOPB].map((folder) => `-I${folder}`);
  // Before version 2.34, glibc keeps dlopen in a library of its own.
  return [...LIBRARY_FLAGS, ...folders, ...libraryFiles(oneSided).filter((file) => file.endsWith(".c")), "-ldl"];
}

/** The name holds a digest of the sources, so a stale build is never loaded. `folder` is where it will be looked for. */
function describe(addon: Addon, folder = "", cxx = compiler()): { sources: string[]; fileName: string } {
  // The two pass each other the plane's objects, so they must agree on all of those.
  const shared = addon === "rdma" ? planeFiles().filter((file) => file.endsWith(".h")) : [];
  const files = [...SOURCES[addon].flatMap(filesOf), ...shared].sort();
  const digest = createHash("sha256").update([...CXXFLAGS, ...ADDON_FLAGS].join(" "));
  if (addon === "client") {
    digest.update(LIBRARY_FLAGS.join(" "));
    files.push(...libraryFiles(false));
  }
  for (const file of files) digest.update(readFileSync(file));
  const stem = `${addon}-${digest.digest("hex").slice(0, 16)}`;
  // A client that was built without rdma-core's headers is built again once they have come.
  const lacksVerbs = addon === "client" && !existsSync(join(folder, `${stem}.node`)) && !canBuildVerbs(cxx);
  const fileName = `${stem}${lacksVerbs ? "-plain" : ""}${addon === "launcher" ? "" : ".node"}`;
  return { sources: files.filter((file) => file.endsWith(".cc")), fileName };
}

/** Parsing napi.h again for each file would be most of the work. */
const asOneUnit = ([main, ...rest]: string[]): string[] => [
  "-Wno-subobject-linkage",
  ...rest.flatMap((file) => ["-include", file]),
  main!,
];

function compilerArguments(addon: Addon, sources: string[], output: string): string[] {
  if (addon === "launcher") return [...CXXFLAGS, ...PROGRAM_FLAGS, ...sources, "-o", output];
  // The kernels' files each compile the same loops, for another processor.
  const inputs = addon === "kernels" ? sources : asOneUnit(sources);
  const headers = [join(packageFolder("node-api-headers"), "include"), packageFolder("node-addon-api"), LIBUV];
  const includes = headers.flatMap((folder) => ["-isystem", folder]);
  // Its time goes to the kernels, memcpy and system calls, so more optimising only slows the build.
  const tuning = addon === "plane" || addon === "rdma" ? ["-O1", "-pthread"] : [];
  return [...CXXFLAGS, ...ADDON_FLAGS, ...tuning, ...includes, ...inputs, "-o", output];
}

/** The runs of the C++ compiler that make `output`. They may leave `objectOf(output)` behind. */
function stepsOf(addon: Addon, sources: string[], output: string): string[][] {
  const last = compilerArguments(addon, sources, output);
  if (addon !== "client") return [last];
  // g++ takes every .c file for C++, but the one right after -x.
  const asC = libraryArguments(false)
    .filter((word) => word !== "-ldl")
    .flatMap((word) => (word.endsWith(".c") ? ["-x", "c", word] : word));
  // Symbolic, or a libofframp that the process has loaded already would get the calls.
  const linking = [`-I${inLibrary()}`, objectOf(output), "-Wl,-Bsymbolic", "-pthread", "-ldl"];
  return [
    [...asC, "-r", "-nostdlib", "-o", objectOf(output)],
    [...last, ...linking],
  ];
}

const objectOf = (output: string): string => `${output}.o`;

/** Where what is compiled on this machine goes. */
export function cacheFolder(): string {
  const { CACHE_DIRECTORY, XDG_CACHE_HOME } = process.env;
  const cache = CACHE_DIRECTORY || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "offramp");
  // Home folders are often shared between x86 hosts and Arm cards.
  return join(cache, `linux-${process.arch}`);
}

function compileIntoCache(addon: Addon, sources: string[], fileName: string): string {
  const cache = cacheFolder();
  const built = join(cache, fileName);
  if (existsSync(built)) return built;
  // Many ranks may start at once, so each builds apart and renames.
  const partial = `${built}.${crypto.randomUUID()}`;
  try {
    mkdirSync(dirname(built), { recursive: true });
    for (const step of stepsOf(addon, sources, partial))
      execFileSync(compiler(), step, { stdio: "pipe", timeout: COMPILE_TIMEOUT_MS });
    renameSync(partial, built);
    return built;
  } catch (cause) {
    throw new OfframpError(
      "UNAVAILABLE",
      `cannot build the ${addon} addon into ${cache}: ${messageOf(cause)}\n` +
        "Install a C++17 compiler (g++; on RHEL, gcc-c++) or name one in CXX, and set XDG_CACHE_HOME if that folder is not writable.",
      { cause },
    );
  } finally {
    if (existsSync(objectOf(partial))) rmSync(objectOf(partial));
  }
}

export function loadAddon<Exports>(addon: Addon): Exports {
  const prebuilds = prebuildsFor(process.arch);
  const shipped = join(prebuilds, describe(addon, prebuilds).fileName);
  try {
    if (existsSync(shipped)) return require(shipped) as Exports;
  } catch {
    // Built against a newer libc than this machine has.
  }
  const { sources, fileName } = describe(addon, cacheFolder());
  return require(compileIntoCache(addon, sources, fileName)) as Exports;
}

/** The path of offramp-launcher. With no arguments it exits with 2, if this machine can run it at all. */
export function findLauncher(): string {
  const { sources, fileName } = describe("launcher");
  const shipped = join(prebuildsFor(process.arch), fileName);
  const runs = spawnSync(shipped, { stdio: "ignore", timeout: 30_000 }).status === 2;
  return runs ? shipped : compileIntoCache("launcher", sources, fileName);
}

/** RDMA needs rdma-core's headers, new enough for relaxed ordering. A machine without them loses only RDMA. */
export function canBuildVerbs(cxx = compiler(), flags: string[] = []): boolean {
  const input = "#include <infiniband/verbs.h>\n#include <rdma/rdma_cma.h>\nvoid* needed = &ibv_reg_mr_iova2;\n";
  return (
    spawnSync(cxx, [...flags, "-fsyntax-only", "-x", "c", "-"], {
      input,
      stdio: ["pipe", "ignore", "ignore"],
      timeout: COMPILE_TIMEOUT_MS,
    }).status === 0
  );
}

/** Builds the addons that ship in the package: for this machine, or with a cross compiler for another. */
export async function prebuildAddons(arch: string = process.arch, cxx = compiler()): Promise<void> {
  const folder = prebuildsFor(arch);
  mkdirSync(folder, { recursive: true });
  const build = async (addon: Addon): Promise<void> => {
    const { sources, fileName } = describe(addon, folder, cxx);
    const built = join(folder, fileName);
    if (existsSync(built) || (addon === "rdma" && !canBuildVerbs(cxx))) return;
    const partial = join(folder, `partial-${addon}-${process.pid}`);
    const options = { timeout: COMPILE_TIMEOUT_MS };
    for (const step of stepsOf(addon, sources, partial))
      process.stderr.write((await promisify(execFile)(cxx, step, options)).stderr);
    rmSync(objectOf(partial), { force: true });
    for (const stale of readdirSync(folder)) if (stale.startsWith(`${addon}-`)) rmSync(join(folder, stale));
    renameSync(partial, built);
  };
  await Promise.all((Object.keys(SOURCES) as Addon[]).map(build));
  // Whatever is in the folder is shipped.
  const isForeign = (file: string): boolean => !/^partial-/.test(file) && !(file.split("-")[0]! in SOURCES);
  for (const file of readdirSync(folder).filter(isForeign)) rmSync(join(folder, file));
}
