// Starts the slowest files first, so that none is left running alone at the end.
import { statSync } from "node:fs";
import { BaseSequencer } from "vitest/node";

/** Of those that mostly wait, or have a slow fixture. The size of the rest is a good enough guess. */
const SLOWEST = [
  "system/packaging/systemd",
  "system/clients/mpi/shim",
  "system/clients/python/torch",
  "system/clients/mpi/fallback",
  "system/clients/mpi/choice",
  "system/packaging/install",
  "system/packaging/slurm",
  "system/core/jobs/mpich",
  "system/core/groups/partition",
  "system/core/engine/faults/faults",
  "system/docs/clients",
  "system/docs/python-client",
  "system/core/engine/soak/soak",
  "system/core/groups/large-groups",
  "system/core/engine/large-buffers",
  "system/clients/python/python",
  "system/core/jobs/losses",
  "system/core/links/idle-links",
  "system/core/links/management-port",
  "system/clients/c/silence",
  "unit/core/groups/failures/stalled",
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
