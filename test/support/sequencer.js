// Starts the slowest files first, so that none is left running alone at the end.
import { statSync } from "node:fs";
import { BaseSequencer } from "vitest/node";

/** Of those that mostly wait, or have a slow fixture. The size of the rest is a good enough guess. */
const SLOWEST = [
  "system/systemd",
  "system/mpi-shim",
  "system/torch",
  "system/mpi-fallback",
  "system/mpi-choice",
  "system/rack",
  "system/install",
  "system/slurm",
  "system/mpich",
  "system/partition",
  "system/faults",
  "system/clients-docs",
  "system/python-client",
  "system/soak",
  "system/large-groups",
  "system/large",
  "system/manual",
  "system/python",
  "system/job-losses",
  "system/idle-links",
  "system/management-port",
  "system/c-silence",
  "failures/stalled",
];

export class SlowestFirst extends BaseSequencer {
  async sort(files) {
    const place = ({ moduleId }) => {
      const index = SLOWEST.findIndex((name) => moduleId.endsWith(`/test/${name}.test.ts`));
      return index < 0 ? SLOWEST.length : index;
    };
    const size = ({ moduleId }) => statSync(moduleId).size;
    return files.toSorted((a, b) => place(a) - place(b) || size(b) - size(a));
  }
}
