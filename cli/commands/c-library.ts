import { Command, Option } from "commander";
import type { Library } from "../../clients/c/library.js";
import type { GaspiOptions } from "../../clients/gaspi/library.js";

interface Options extends GaspiOptions {
  cflags?: boolean;
  libs?: boolean;
  path?: boolean;
  json?: boolean;
}

const libraryCommand = (name: string, title: string, build: (options: Options) => Promise<Library>): Command =>
  new Command(name)
    .description(`build the ${title} library once, and print the flags that compile and link a program with it`)
    .option("--cflags", "print only the compiler's flags")
    .option("--libs", "print only the linker's flags")
    .addOption(new Option("--path", "print the path of the shared object").conflicts(["cflags", "libs"]))
    .addOption(new Option("--json", "print { path, include, cflags, libs }").conflicts(["cflags", "libs", "path"]))
    .option("--cc <compiler>", "the C compiler (default: $CC, else cc)")
    .option("--prefix <folder>", "install it there, with headers and a pkg-config file, instead of in the cache")
    .action(async (options: Options) => {
      const library = await build(options);
      const both = !options.cflags && !options.libs;
      const flags = [...(both || options.cflags ? library.cflags : []), ...(both || options.libs ? library.libs : [])];
      console.log(options.json ? JSON.stringify(library, null, 2) : options.path ? library.path : flags.join(" "));
    });

export const cLibraryCommand = libraryCommand("c-library", "C", async (options) =>
  (await import("../../clients/c/library.js")).buildLibrary(options),
);

export const gaspiLibraryCommand = libraryCommand("gaspi-library", "GASPI", async (options) =>
  (await import("../../clients/gaspi/library.js")).buildGaspi(options),
)
  .option("--fortran", "compile the Fortran module too")
  .option("--fc <compiler>", "the Fortran compiler (default: $FC, else gfortran); implies --fortran");
