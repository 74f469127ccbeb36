import { Command } from "commander";
import type { ProfileFlags } from "../profile/command.js";
import { decimal, wholeNumber } from "./flags.js";

const MOST = 1_000_000;

export const profileCommand = new Command("profile")
  .summary("show where an MPI program's time goes, and what offloading would gain")
  .description(
    "Runs COMMAND on plain MPI, and then prints a table on stderr. It needs no agent and no card. " +
      "If COMMAND runs several MPI jobs, the longest is reported.",
  )
  .usage("[options] -- COMMAND...")
  .argument("<command...>", "what starts the MPI job; its exit status is returned")
  .option("--json <file>", "write the profile as JSON, with every row and each rank's times")
  .option("--html <file>", "write it as a page with plots")
  .option("--trace <file>", "write a trace of the calls, for Perfetto")
  .option("--mpicc <compiler>", "the compiler wrapper of the program's MPI (default: $MPICC, else mpicc)")
  .optionsGroup("For the estimate:")
  .option("--dpu-latency <µs>", "the fixed time that a DPU needs for each call", decimal(0, MOST), 200)
  .option("--dpu-rate <GB/s>", "how fast a DPU moves its ranks' buffers", decimal(0.001, MOST), 1)
  .option(
    "--ranks-per-dpu <n>",
    "how many ranks share that rate (default: those on a node in this run)",
    wholeNumber(1, MOST),
  )
  .passThroughOptions()
  .addHelpText("after", "\nExample:\n  offramp profile --html app.html -- mpirun ./app")
  .action(async (command: string[], flags: ProfileFlags) => {
    const { runProfile } = await import("../profile/command.js");
    process.exitCode = await runProfile(command, flags);
  });
