// Installs the shim for a whole site: one preload, a shim for each MPI, and a modulefile.
//
// Running jobs and open shells use a release's files, and `module unload` reads its modulefile again. So a release is
// named after its contents and never changes. Each install adds a release and makes it the default.
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { OfframpError } from "../../common/errors.js";
import { VERSION } from "../../common/versions.js";
import { stderrOf } from "../c/compiler.js";
import { PRELOAD, buildShim, runCc } from "./shim.js";

/** What glibc puts for $PLATFORM, in a 64-bit process and in a 32-bit one. */
const PLATFORMS =
  process.arch === "x64"
    ? { native: "x86_64", aliases: ["haswell", "xeon_phi"], narrow: ["i686", "i586"] }
    : { native: "aarch64", aliases: [], narrow: [] };

function checkPrefix(prefix: string): void {
  // Other characters are special to the loader, Tcl, Lua, or a shell that a launcher starts.
  const odd = /[^\w/.+@=-]/u.exec(prefix);
  if (!odd) return;
  const problem = `cannot install into ${JSON.stringify(prefix)}, as it has the character ${JSON.stringify(odd[0])}`;
  throw new OfframpError("INVALID_ARGUMENT", `${problem}. Use a path of only letters, digits and / . _ - + @ =`);
}

/** Throws unless every user can reach `prefix`. Folders that do not exist yet will be made readable. */
function checkAccess(prefix: string): void {
  if (!fs.existsSync(prefix)) return checkAccess(dirname(prefix));
  for (let folder = fs.realpathSync(prefix); folder !== "/"; folder = dirname(folder)) {
    if (fs.statSync(folder).mode & fs.constants.S_IXOTH) continue;
    const remedy = `Run \`chmod o+x ${folder}\`, or install elsewhere`;
    throw new OfframpError("INVALID_ARGUMENT", `other users cannot enter ${folder}. ${remedy}`);
  }
}

const modulefile = (release: string): string => `#%Module1.0
module-whatis {Runs MPI's collectives on the DPUs}
proc ModulesHelp {} {
  puts stderr {Offloads the collectives of unchanged MPI programs. OFFRAMP_MPI_REPORT=1 shows what was offloaded.}
}
conflict offramp
# Last, so that tools that are already preloaded see the program's calls. The loader expands PLATFORM.
append-path LD_PRELOAD {${release}/$PLATFORM/${PRELOAD}}
# AddressSanitizer otherwise refuses to start behind a preload.
prepend-path ASAN_OPTIONS verify_asan_link_order=0
`;

async function writeRelease(folder: string, shims: string[]): Promise<void> {
  const { native, aliases, narrow } = PLATFORMS;
  const copy = (from: string, to: string): void => {
    fs.mkdirSync(dirname(to), { recursive: true });
    // Not copyFile, which would keep the mode that the file has in the cache.
    fs.writeFileSync(to, fs.readFileSync(from), { mode: 0o755 });
  };
  copy(join(shims[0]!, PRELOAD), join(folder, native, PRELOAD));
  for (const [number, shim] of shims.entries()) {
    for (const file of fs.readdirSync(shim).filter((file) => file !== PRELOAD)) {
      copy(join(shim, file), join(folder, native, "shims", String(number), file));
    }
  }
  for (const alias of aliases) fs.symlinkSync(native, join(folder, alias));
  // This link serves a script whose shell expands $PLATFORM to an empty string.
  fs.symlinkSync(join(native, PRELOAD), join(folder, PRELOAD));
  // A 32-bit program gets an empty library, as the loader would warn of a 64-bit one. It needs no 32-bit libc to build.
  for (const platform of narrow) {
    fs.mkdirSync(join(folder, platform));
    await runCc(["-m32", "-shared", "-nostdlib", "-x", "c", "/dev/null", "-o", join(folder, platform, PRELOAD)]);
  }
}

/** Returns the folder to give to `module use`. */
export async function installSite(where: string, compilers: (string | undefined)[]): Promise<string> {
  const prefix = resolve(where);
  checkPrefix(prefix);
  checkAccess(prefix);
  const built = new Set<string>();
  for (const mpicc of compilers) built.add(dirname(await buildShim(mpicc)));
  const shims = [...built].sort();
  const digest = createHash("sha256").update(modulefile(""));
  for (const shim of shims) {
    for (const file of fs.readdirSync(shim).sort()) digest.update(fs.readFileSync(join(shim, file)));
  }
  const name = `${VERSION}-${digest.digest("hex").slice(0, 8)}`;
  const [release, modules] = [join(prefix, "releases", name), join(prefix, "modulefiles", "offramp")];

  // Write under a temporary name and rename, so that an interrupted or concurrent install leaves nothing partial.
  const partial = join(prefix, `.partial-${crypto.randomUUID()}`);
  const publish = (file: string, text: string): void => {
    fs.writeFileSync(partial, text);
    fs.renameSync(partial, join(modules, file));
  };
  const umask = process.umask(0o022);
  try {
    for (const folder of [dirname(release), modules]) fs.mkdirSync(folder, { recursive: true });
    if (!fs.existsSync(release)) {
      await writeRelease(partial, shims);
      await fs.promises.rename(partial, release).catch((error: unknown) => {
        if (!fs.existsSync(release)) throw error;
        fs.rmSync(partial, { recursive: true });
      });
    }
    publish(name, modulefile(release));
    publish(".version", `#%Module1.0\nset ModulesVersion "${name}"\n`);
  } catch (cause) {
    throw new OfframpError("UNAVAILABLE", `cannot install into ${prefix}: ${stderrOf(cause)}`, { cause });
  } finally {
    process.umask(umask);
    if (fs.existsSync(partial)) fs.rmSync(partial, { recursive: true });
  }
  return dirname(modules);
}
