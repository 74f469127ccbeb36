// Builds the GASPI library on the user's machine, on top of libofframp. The folder is laid out as GPI-2's is.
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { LIBRARY_FLAGS, cacheFolder } from "../../core/native/addons.js";
import { packagePath } from "../../common/versions.js";
import { buildFailure, cCompiler, digestOf, run } from "../c/compiler.js";
import { type Library, buildLibrary, replace } from "../c/library.js";

const FILE = "libofframp-gaspi.so";
const GPI2_NAMES = ["libGPI2.so", "libGPI2-dbg.so"];
/** Build scripts ask pkg-config for a minimum version of GPI-2. The headers follow this version. */
const GPI2_VERSION = "1.6.0";

export interface GaspiOptions {
  cc?: string;
  /** Also compile the Fortran modules. */
  fortran?: boolean;
  fc?: string;
  prefix?: string;
}

const inSources = (...parts: string[]): string => packagePath("clients/gaspi", ...parts);
const filesIn = (folder: string, pattern: RegExp): string[] =>
  fs
    .readdirSync(folder)
    .flatMap((file) => (pattern.test(file) ? join(folder, file) : []))
    .sort();

async function copyInto(folder: string, files: string[]): Promise<void> {
  fs.mkdirSync(folder, { recursive: true });
  for (const file of files)
    await replace(join(folder, basename(file)), (to) => fs.writeFileSync(to, fs.readFileSync(file)));
}

async function install(prefix: string, cc: string, offramp: Library): Promise<void> {
  const lib = join(prefix, "lib64");
  const description = `prefix=${prefix.replaceAll(" ", "\\ ")}

Name: GPI2
Description: GASPI on Offramp
Version: ${GPI2_VERSION}
Cflags: -I\${prefix}/include
Libs: -L\${prefix}/lib64 -lGPI2
`;
  await copyInto(join(prefix, "include"), filesIn(inSources("include"), /./));
  fs.mkdirSync(join(lib, "pkgconfig"), { recursive: true });
  await replace(join(lib, "pkgconfig/GPI2.pc"), (file) => fs.writeFileSync(file, description));
  for (const name of GPI2_NAMES) await replace(join(lib, name), (file) => fs.symlinkSync(FILE, file));
  // The soname is the full path, because a Makefile for GPI-2's static library sets no run path. nodelete keeps the
  // exit handler loaded.
  const linking = ["-shared", "-Xlinker", `-soname=${join(lib, FILE)}`, "-Wl,-z,nodelete", ...offramp.libs, "-ldl"];
  const flags = [...LIBRARY_FLAGS, ...offramp.cflags, ...filesIn(inSources(), /\.c$/), ...linking];
  // The library comes last, because its presence marks the install as complete.
  await replace(join(lib, FILE), (file) => run(cc, [...flags, "-o", file]));
}

/** Every compiler writes .mod files where it runs. */
async function installModules(folder: string, fc: string): Promise<void> {
  const scratch = fs.mkdtempSync(join(tmpdir(), "offramp-gaspi-"));
  try {
    await run(fc, ["-c", inSources("include", "gaspi.f90")], { cwd: scratch });
    // Reversing puts gaspi.mod last, and its presence marks the install as complete.
    await copyInto(folder, filesIn(scratch, /\.mod$/i).reverse());
  } finally {
    fs.rmSync(scratch, { recursive: true });
  }
}

/** A .mod file suits only the compiler that made it, so each release of each has its own folder in the cache. */
async function cacheModules(prefix: string, fc: string): Promise<string> {
  const folder = join(prefix, `fortran-${digestOf([fc, await run(fc, ["--version"])])}`);
  if (!fs.existsSync(join(folder, "gaspi.mod"))) await installModules(folder, fc);
  return folder;
}

/** Builds into the cache, once for each compiler and version of the sources. With `prefix`, it always builds. */
export async function buildGaspi(options: GaspiOptions = {}): Promise<Library> {
  const offramp = await buildLibrary(options);
  const sources = [...filesIn(inSources(), /\.[ch]$/), ...filesIn(inSources("include"), /./)];
  const digest = digestOf([offramp.path, ...sources.map((file) => fs.readFileSync(file))]);
  const cached = options.prefix === undefined;
  const prefix = resolve(options.prefix ?? join(cacheFolder(), `gaspi-${digest}`));
  const [path, include] = [join(prefix, "lib64", FILE), join(prefix, "include")];
  if (!cached || !fs.existsSync(path)) {
    const failed = buildFailure(
      `the GASPI library into ${prefix}`,
      "Name a C compiler in CC, and a folder that you can write to.",
    );
    await install(prefix, cCompiler(options.cc), offramp).catch(failed);
  }
  const cflags = [`-I${include}`];
  if (options.fortran || options.fc) {
    const fc = options.fc || process.env.FC || "gfortran";
    const failed = buildFailure(
      "the Fortran module",
      "Install gfortran (on RHEL, gcc-gfortran), or name a Fortran compiler in FC.",
    );
    if (cached) cflags.push(`-I${await cacheModules(prefix, fc).catch(failed)}`);
    else await installModules(include, fc).catch(failed);
  }
  return { path, include, cflags, libs: [`-L${join(prefix, "lib64")}`, "-lofframp-gaspi"] };
}
