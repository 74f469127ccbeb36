// Builds the C library on the user's machine. It needs only a C compiler: nanopb and the message code are here too.
import * as fs from "node:fs";
import { join, resolve } from "node:path";
import { LIBRARY_FLAGS, cacheFolder, canBuildVerbs, libraryArguments, libraryFiles } from "../../core/native/addons.js";
import { VERSION, packagePath } from "../../common/versions.js";
import { buildFailure, cCompiler, digestOf, run, wordsOf } from "./compiler.js";

/** Its number is OFFRAMP_ABI_VERSION. */
const SONAME = "libofframp.so.1";

export interface Library {
  /** The shared object. */
  readonly path: string;
  /** The folder of offramp.h. */
  readonly include: string;
  /** For the compiler, and for the linker. A program linked with these finds the library when it runs. */
  readonly cflags: string[];
  readonly libs: string[];
}

const inSources = (...parts: string[]): string => packagePath("clients/c", ...parts);

function libraryAt(prefix: string): Library {
  const [lib, include] = [join(prefix, "lib"), join(prefix, "include")];
  const libs = [`-L${lib}`, `-Wl,-rpath,${lib}`, "-lofframp"];
  return { path: join(lib, SONAME), include, cflags: [`-I${include}`], libs };
}

/**
 * Writes a temporary file and renames it, because many ranks may build at once and programs may be using the old file.
 */
export async function replace(file: string, make: (partial: string) => unknown): Promise<void> {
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
  // The library comes last, because its presence marks the install as complete.
  await replace(path, makeLibrary);
}

/** Builds into the cache, once for each compiler and version of the sources. With `prefix`, it always builds. */
export async function buildLibrary(options: { cc?: string; prefix?: string } = {}): Promise<Library> {
  const compiler = cCompiler(options.cc);
  const [cc, ...ccFlags] = wordsOf(compiler);
  const settings = [VERSION, cc, ...ccFlags, ...LIBRARY_FLAGS].join(" ");
  const plain = join(
    cacheFolder(),
    `c-${digestOf([settings, ...libraryFiles().map((file) => fs.readFileSync(file))])}`,
  );
  // A build with rdma-core's headers also serves machines that share the cache but lack the headers.
  const hasVerbs = (): boolean => fs.existsSync(libraryAt(`${plain}-rdma`).path) || canBuildVerbs(cc, ccFlags);
  const prefix = resolve(options.prefix ?? (hasVerbs() ? `${plain}-rdma` : plain));
  const library = libraryAt(prefix);
  if (options.prefix === undefined && fs.existsSync(library.path)) return library;
  const linking = ["-shared", `-Wl,-soname,${SONAME}`, "-Xlinker", `--version-script=${inSources("offramp.map")}`];
  const compile = (file: string): Promise<unknown> => run(compiler, [...libraryArguments(), ...linking, "-o", file]);
  const remedy = "Install a C compiler (gcc) or name one in CC, and set XDG_CACHE_HOME if the cache is not writable.";
  await install(prefix, compile).catch(buildFailure(`the C library into ${prefix}`, remedy));
  return library;
}
