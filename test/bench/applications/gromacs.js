// Molecular dynamics of a box of water, with PME on both ranks.
import { runIsolated } from "../isolated.js";
import { hashOutputs, writeInputs } from "./files.js";

export const packages = ["gromacs"];

export async function prepare(folder) {
  writeInputs(folder, {
    "topol.top": [
      ...['#include "oplsaa.ff/forcefield.itp"', '#include "oplsaa.ff/spce.itp"'],
      ...["[ system ]", "water", "[ molecules ]"],
    ],
    "grompp.mdp": [
      ...["integrator = md", "dt = 0.002", "nsteps = 180", "nstxout = 180", "nstvout = 180", "nstenergy = 20"],
      ...["nstcalcenergy = 20", "coulombtype = PME", "rcoulomb = 1", "rvdw = 1", "gen-vel = yes", "gen-seed = 1"],
      ...["tcoupl = v-rescale", "tc-grps = System", "tau-t = 0.1", "ref-t = 300", "ld-seed = 1"],
    ],
  });
  await runIsolated(["gmx", "solvate", "-cs", "spc216", "-box", 6, "-p", "topol.top", "-o", "conf"], { cwd: folder });
  await runIsolated(["gmx", "grompp"], { cwd: folder });
  return ["gmx_mpi", "-nobackup", "mdrun", "-reprod", "-ntomp", 1, "-pin", "off"];
}

export const result = (folder) => hashOutputs(folder, "traj.trr", "ener.edr");
