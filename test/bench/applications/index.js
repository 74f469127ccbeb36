// Outside MPI programs, unchanged. Each module gives Debian's `packages` for it, `prepare`, which writes inputs into a
// folder and returns the command, and `result`, which reads from that folder and the output what must not change.
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { run } from "../isolated.js";
import { runRanks } from "../mpi-lab.js";
import * as espresso from "./espresso.js";
import * as fftw from "./fftw.js";
import * as gromacs from "./gromacs.js";
import * as hpcc from "./hpcc.js";
import * as lammps from "./lammps.js";
import * as petsc from "./petsc.js";
import * as spfft from "./spfft.js";

export const APPLICATIONS = { gromacs, espresso, lammps, fftw, hpcc, spfft, petsc };

const INSTALL_TIMEOUT_MS = 15 * 60_000;
const ONE_THREAD = ["OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"];

export async function installApplications(names) {
  const packages = names.flatMap((name) => APPLICATIONS[name].packages);
  const known = await run(["dpkg-query", "--show", "--showformat", "${db:Status-Status} ${Package}\n"]);
  const missing = packages.filter((each) => !known.split("\n").includes(`installed ${each}`));
  if (missing.length === 0) return;
  if (process.getuid() !== 0) throw new Error(`run this first, as root: apt-get install ${missing.join(" ")}`);
  console.error(`installing ${missing.join(" ")}`);
  const options = { timeout: INSTALL_TIMEOUT_MS, env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" } };
  await run(["apt-get", "update", "-qq"], options);
  await run(["apt-get", "install", "-y", "-qq", "--no-install-recommends", ...missing], options);
}

/** Returns a function that runs the program once, with a rank on each of the lab's hosts. It takes `runRanks`'s options. */
export async function prepareApplication(lab, name) {
  const folder = mkdtempSync(join(lab.folder, `${name}-`));
  const command = await APPLICATIONS[name].prepare(folder);
  return async ({ variables = [], prefix = [], ...options } = {}) => {
    const began = performance.now();
    const printed = await runRanks(lab, () => [...prefix, "env", ...ONE_THREAD, ...variables, ...command], {
      cwd: folder,
      ...options,
    });
    const seconds = (performance.now() - began) / 1000;
    return { seconds, printed, result: APPLICATIONS[name].result(folder, printed) };
  };
}
