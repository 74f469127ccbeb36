// Builds the tests' shims ahead of them, under the locks of `shimOf`. If one fails, its tests will say why.
import { fileURLToPath } from "node:url";
import { CONDA_MPICH, MPICH, OPEN_MPI, OPEN_MPI_5, buildShimCommand, execute } from "./launch.js";

const OFFRAMP = fileURLToPath(new URL("../../../../dist/cli/main.js", import.meta.url));

for (const mpi of [OPEN_MPI, OPEN_MPI_5, MPICH, CONDA_MPICH]) {
  await execute(buildShimCommand(OFFRAMP, mpi), { timeout: 400_000 });
}
