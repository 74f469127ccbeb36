import { Command } from "commander";
import { OfframpError } from "../../common/errors.js";
import { collect } from "./flags.js";

const DETAILS = `
The compiler must support C++17. Builds are kept under $XDG_CACHE_HOME/offramp, or else ~/.cache/offramp.
The module adds to LD_PRELOAD, and adds verify_asan_link_order=0 to ASAN_OPTIONS.

Examples:
  LD_PRELOAD=$(offramp mpi-shim) mpirun ./app
  offramp mpi-shim --install /opt/offramp-mpi --mpicc mpicc.openmpi --mpicc mpicc.mpich`;

export const mpiShimCommand = new Command("mpi-shim")
  .summary("print the library that offloads an unchanged MPI program")
  .description("Prints the path to preload, and builds it once for each MPI and each version of Offramp.")
  .option("--mpicc <compiler>", "the compiler wrapper of the program's MPI (default: $MPICC, else mpicc)", collect)
  .option("--install <prefix>", "install a module for all users, with a shim for each --mpicc, and print its folder")
  .addHelpText("after", DETAILS)
  .action(async ({ mpicc, install }: { mpicc?: string[]; install?: string }) => {
    if (install === "") throw new OfframpError("INVALID_ARGUMENT", "--install needs a folder");
    if (install) {
      const { installSite } = await import("../../clients/mpi/site.js");
      return console.log(await installSite(install, mpicc ?? [undefined]));
    }
    if (mpicc && mpicc.length > 1) {
      throw new OfframpError("INVALID_ARGUMENT", "give one --mpicc, or add --install to serve several MPIs");
    }
    const { buildShim } = await import("../../clients/mpi/shim.js");
    console.log(await buildShim(mpicc?.[0]));
  });
