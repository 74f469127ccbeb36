import { Command } from "commander";

export const mpiShimCommand = new Command("mpi-shim")
  .summary("print the library that offloads an unchanged MPI program")
  .description("Prints the path to preload, and builds it once for each MPI and each version of Offramp.")
  .option("--mpicc <compiler>", "the compiler wrapper of the program's MPI (default: $MPICC, else mpicc)")
  .addHelpText("after", "\nExample:\n  LD_PRELOAD=$(offramp mpi-shim) mpirun ./app")
  .action(async ({ mpicc }: { mpicc?: string }) => {
    const { buildShim } = await import("../../clients/mpi/shim.js");
    console.log(await buildShim(mpicc));
  });
