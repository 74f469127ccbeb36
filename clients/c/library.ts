// Builds the C library on the user's machine. It needs only a C compiler: nanopb and the message code are here too.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { cacheFolder } from "../../core/native/addons.js";
import { OfframpError, messageOf } from "../../proto/errors.js";
import { VERSION, packagePath } from "../../proto/versions.js";

/** Its number is OFFRAMP_ABI_VERSION. */
const SONAME = "libofframp.so.1";
const CFLAGS = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-fPIC", "-pthread", "-fvisibility=hidden"];
const DEFINES = ["-D_GNU_SOURCE", "-DPB_ENABLE_MALLOC", "-DPB_BUFFER_ONLY"];
const COMPILE_TIMEOUT_MS = 10 * 60_000;

export interface Library {
  /** The shared object. */
  readonly path: string;
  /** The folder of offramp.h. */
  readonly include: string;
  /** For the compiler, and for the linker. A program linked with these finds the library when it runs. */
  readonly cflags: string[];
  readonly libs: string[];
}

const inSources = (...parts: string[]): string => packagePath("clients", "c", ...parts);

function sourceFiles(): string[] {
  const files = fs.readdirSync(inSources(), { recursive: true, encoding: "utf8" });
  return files.filter((file) => /\.(c|h|map)$/.test(file)).sort();
}

/** What a compiler needs to build the library, or to build it into something else. */
export function compilerArguments(): string[] {
  const folders = ["", "gen", "nanopb"].map((folder) => `-I${inSources(folder)}`);
  const sources = sourceFiles().filter((file) => file.endsWith(".c"));
  // Before version 2.34, glibc keeps dlopen in a library of its own.
  return [...CFLAGS, ...DEFINES, ...folders, ...sources.map((file) => inSources(file)), "-ldl"];
}

function libraryAt(prefix: string): Library {
  const [lib, include] = [join(prefix, "lib"), join(prefix, "include")];
  const libs = [`-L${lib}`, `-Wl,-rpath,${lib}`, "-lofframp"];
  return { path: join(lib, SONAME), include, cflags: [`-I${include}`], libs };
}

/** Many ranks may start at once, and programs may be running from the old file, so each is made apart and renamed. */
async function replace(file: string, make: (partial: string) => unknown): Promise<void> {
  const partial = `${file}.${crypto.randomUUID()}`;
  try {
    await make(partial);
    fs.renameSync(partial, file);
  } finally {
    fs.rmSync(partial, { force: true });
  }
}

async function install(prefix: string, makeLibrary: (file: string) => unknown): Promise<void> {
  const { path, include } = libraryAt(prefix);
  const description = `prefix=${prefix.replaceAll(" ", "\\ ")}

Name: offramp
Description: Collectives that run on a DPU
Version: ${VERSION}
Cflags: -I\${prefix}/include
Libs: -L\${prefix}/lib -Wl,-rpath,\${prefix}/lib -lofframp
`;
  for (const folder of [include, join(prefix, "lib/pkgconfig")]) fs.mkdirSync(folder, { recursive: true });
  await replace(join(include, "offramp.h"), (file) => fs.writeFileSync(file, fs.readFileSync(inSources("offramp.h"))));
  await replace(join(prefix, "lib/pkgconfig/offramp.pc"), (file) => fs.writeFileSync(file, description));
  await replace(join(prefix, "lib/libofframp.so"), (file) => fs.symlinkSync(SONAME, file));
  // Last, as it marks the rest as done.
  await replace(path, makeLibrary);
}

/** As verbs.h decides it. Without rdma-core's headers, the library loses only RDMA. */
async function findsVerbs(cc: string, flags: string[]): Promise<boolean> {
  const listMacros = [...flags, "-E", "-dM", `-I${inSources("gen")}`, `-I${inSources("nanopb")}`, inSources("verbs.h")];
  return promisify(execFile)(cc, listMacros, { timeout: COMPILE_TIMEOUT_MS }).then(
    ({ stdout }) => stdout.includes("#define HAS_VERBS"),
    () => false,
  );
}

/** Builds it into the cache, once for each compiler and state of its sources; or into `prefix`, every time. */
export async function buildLibrary(options: { cc?: string; prefix?: string } = {}): Promise<Library> {
  const [cc, ...ccFlags] = (options.cc || process.env.CC || "cc").trim().split(/\s+/);
  const digest = createHash("sha256").update([VERSION, cc, ...ccFlags, ...CFLAGS, ...DEFINES].join(" "));
  for (const file of sourceFiles()) digest.update(fs.readFileSync(inSources(file)));
  const plain = join(cacheFolder(), `c-${digest.digest("hex").slice(0, 16)}`);
  // One that was built with the headers also serves the machines that share the cache and lack them.
  const hasVerbs = async (): Promise<boolean> =>
    fs.existsSync(libraryAt(`${plain}-rdma`).path) || findsVerbs(cc!, ccFlags);
  const prefix = resolve(options.prefix ?? ((await hasVerbs()) ? `${plain}-rdma` : plain));
  const library = libraryAt(prefix);
  if (options.prefix === undefined && fs.existsSync(library.path)) return library;
  const linking = ["-shared", `-Wl,-soname,${SONAME}`, "-Xlinker", `--version-script=${inSources("offramp.map")}`];
  const compile = (file: string): Promise<unknown> =>
    promisify(execFile)(cc!, [...ccFlags, ...compilerArguments(), ...linking, "-o", file], {
      timeout: COMPILE_TIMEOUT_MS,
    });
  await install(prefix, compile).catch((cause: { stderr?: string }) => {
    const remedy = "Install a C compiler (gcc) or name one in CC, and set XDG_CACHE_HOME if the cache is not writable.";
    const why = cause.stderr?.trim() || messageOf(cause);
    throw new OfframpError("UNAVAILABLE", `cannot build the C library into ${prefix}: ${why}\n${remedy}`, { cause });
  });
  return library;
}
