// The `offramp` command. Subcommands import their code only when run, so that `--help` and short commands start fast.
import { Command } from "commander";
import { OfframpError } from "../common/errors.js";
import { VERSION } from "../common/versions.js";
import { agentCommand } from "./commands/agent.js";
import { drainCommand } from "./commands/drain.js";
import { enrollCommand } from "./commands/enroll.js";
import { certsCommand } from "./commands/certs.js";
import { completionCommand } from "./commands/completion.js";
import { configCommand } from "./commands/config.js";
import { onlyQueriesAgents, statusCommand } from "./commands/status.js";
import { doctorCommand } from "./commands/doctor.js";
import { topologyCommand } from "./commands/topology.js";
import { pingCommand } from "./commands/ping.js";
import { detectCommand } from "./commands/detect.js";
import { segmentsCommand } from "./commands/segments.js";
import { benchCommand } from "./commands/bench.js";
import { selftestCommand } from "./commands/selftest.js";
import { cLibraryCommand, gaspiLibraryCommand } from "./commands/c-library.js";
import { mpiShimCommand } from "./commands/mpi-shim.js";
import { profileCommand } from "./commands/profile.js";
import { pythonPathCommand } from "./commands/python-path.js";
import { demoCommand } from "./commands/demo.js";
import { runCommand } from "./commands/run.js";
import { jobsCommand, killCommand, signalCommand } from "./commands/jobs.js";
import { labCommand } from "./commands/lab.js";
import { restoreHangup } from "./hangup.js";

/** `config` is EX_CONFIG of sysexits.h. No restart can cure it, so the systemd units do not try one. */
const EXIT = { failure: 1, usage: 2, config: 78 };

export const program = new Command("offramp")
  .description("Runs collectives on the Arm cores of an NVIDIA BlueField DPU.")
  .version(VERSION)
  .enablePositionalOptions()
  .addCommand(agentCommand)
  .addCommand(statusCommand)
  .addCommand(doctorCommand)
  .addCommand(selftestCommand)
  .addCommand(topologyCommand)
  .addCommand(pingCommand)
  .addCommand(drainCommand)
  .addCommand(runCommand)
  .addCommand(jobsCommand)
  .addCommand(signalCommand)
  .addCommand(killCommand)
  .addCommand(segmentsCommand)
  .addCommand(detectCommand)
  .addCommand(configCommand)
  .addCommand(enrollCommand)
  .addCommand(certsCommand)
  .addCommand(cLibraryCommand)
  .addCommand(gaspiLibraryCommand)
  .addCommand(mpiShimCommand)
  .addCommand(profileCommand)
  .addCommand(pythonPathCommand)
  .addCommand(completionCommand)
  .addCommand(labCommand)
  .addCommand(benchCommand)
  .addCommand(demoCommand);

export async function main(): Promise<void> {
  restoreHangup();
  // `offramp status | head` is no error.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });

  try {
    await program.parseAsync();
  } catch (error) {
    if (!(error instanceof OfframpError)) throw error;
    console.error(`offramp: ${error.message}`);
    const badInput = program.args[0] === agentCommand.name() ? EXIT.config : EXIT.usage;
    process.exitCode = error.code === "INVALID_ARGUMENT" ? badInput : EXIT.failure;
  }
  // grpc-js cannot cancel a connect. One to a machine that is off would keep the process alive for two minutes.
  if (onlyQueriesAgents(program.args[0]!))
    process.stdout.write("", () => setTimeout(() => process.exit(), 100).unref());
}
