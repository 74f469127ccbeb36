// LAMMPS's own example of a peptide in water, with PPPM's FFTs on collectives.
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { hashOutputs, writeInputs } from "./files.js";

export const packages = ["lammps", "lammps-examples"];

const EXAMPLE = "/usr/share/lammps/examples/peptide";

export function prepare(folder) {
  copyFileSync(join(EXAMPLE, "data.peptide"), join(folder, "data.peptide"));
  writeInputs(folder, {
    "in.peptide": [
      readFileSync(join(EXAMPLE, "in.peptide"), "utf8").replace(/^run\s.*/m, ""),
      ...["kspace_modify collective yes", "run 300"],
      "write_dump all custom atoms.txt id x y z vx vy vz modify sort id format float %.17g",
    ],
  });
  return ["lmp", "-in", "in.peptide", "-log", "none"];
}

export const result = (folder) => hashOutputs(folder, "atoms.txt");
