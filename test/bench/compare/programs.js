// Builds measure.cc once for each library.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildLibrary } from "../../../dist/clients/c/library.js";
import { run } from "../isolated.js";

const source = (name) => fileURLToPath(new URL(`${name}.cc`, import.meta.url));

const RECIPES = {
  "open-mpi": async () => ["mpicxx.openmpi", source("mpi"), "-DOMPI_SKIP_MPICXX"],
  mpich: async () => ["mpicxx.mpich", source("mpi"), "-DMPICH_SKIP_MPICXX"],
  // Gloo's sum is a template, compiled here; PyTorch builds it at -O3.
  gloo: async () => ["c++", source("gloo"), "-lgloo", "-pthread"],
  async offramp(folder) {
    const { cflags, libs } = await buildLibrary({ prefix: folder });
    return ["c++", source("offramp"), ...cflags, ...libs];
  },
};

/** Returns the program's path. */
export async function buildProgram(library, folder, signal) {
  const [compiler, ...rest] = await RECIPES[library](folder);
  const program = join(folder, library);
  await run([compiler, "-std=c++20", "-O3", "-Wall", "-Wextra", source("measure"), ...rest, "-o", program], { signal });
  return program;
}
