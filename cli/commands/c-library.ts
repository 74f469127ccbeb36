import { Command, Option } from "commander";

interface Options {
  cflags?: boolean;
  libs?: boolean;
  path?: boolean;
  json?: boolean;
  cc?: string;
  prefix?: string;
}

export const cLibraryCommand = new Command("c-library")
  .description("build the C library once, and print the flags that compile and link a program with it")
  .option("--cflags", "print only the compiler's flags")
  .option("--libs", "print only the linker's flags")
  .addOption(new Option("--path", "print the path of the shared object").conflicts(["cflags", "libs"]))
  .addOption(new Option("--json", "print JSON").conflicts(["cflags", "libs", "path"]))
  .option("--cc <compiler>", "the C compiler (default: $CC, else cc)")
  .option("--prefix <folder>", "install it there, in lib/ and include/, in place of the cache")
  .action(async (options: Options) => {
    const { buildLibrary } = await import("../../clients/c/library.js");
    const library = await buildLibrary(options);
    const both = !options.cflags && !options.libs;
    const flags = [...(both || options.cflags ? library.cflags : []), ...(both || options.libs ? library.libs : [])];
    console.log(options.json ? JSON.stringify(library, null, 2) : options.path ? library.path : flags.join(" "));
  });
