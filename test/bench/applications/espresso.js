// Quantum ESPRESSO: the ground state of a cubic cell of silicon, with its plane waves and FFTs split over the ranks.
import { hashOutputs, linesLike, writeInputs } from "./files.js";

export const packages = ["libopenblas0-serial", "quantum-espresso", "quantum-espresso-data"];

const FACE_CENTRED = ["0 0 0", "0 2 2", "2 0 2", "2 2 0"].map((site) => site.split(" ").map(Number));

export function prepare(folder) {
  const atoms = [0, 1].flatMap((shift) => FACE_CENTRED.map((site) => site.map((each) => (each + shift) / 4)));
  writeInputs(folder, {
    "silicon.in": [
      "&control pseudo_dir = '/usr/share/espresso/pseudo', outdir = '.', tprnfor = .true., tstress = .true. /",
      "&system ibrav = 1, celldm(1) = 10.2, nat = 8, ntyp = 1, ecutwfc = 50 /",
      "&electrons conv_thr = 1e-8 /",
      ...["ATOMIC_SPECIES", "Si 28.086 Si.pz-vbc.UPF", "ATOMIC_POSITIONS alat"],
      ...atoms.map((atom) => `Si ${atom.join(" ")}`),
      ...["K_POINTS automatic", "4 4 4 1 1 1"],
    ],
  });
  return ["pw.x", "-in", "silicon.in"];
}

export const result = (folder, printed) =>
  `${linesLike(/^!|total +stress/, printed)}\n${hashOutputs(folder, "pwscf.save/charge-density.dat")}`;
