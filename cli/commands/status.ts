import { Command, InvalidArgumentError, Option } from "commander";
import type { TargetOptions } from "../status/targets.js";

const queryCommands = new Set<string>();

/** Whether the command only queries agents, so that the process can exit as soon as the command returns. */
export const onlyQueriesAgents = (name: string): boolean => queryCommands.has(name);

/** Adds the flags that say which agents to ask. They parse to `TargetOptions`. */
export const withTargetFlags = (
  command: Command,
  socketHelp = "the agent to ask (default: $OFFRAMP_SOCKET, else /run/offramp/agent.sock)",
): Command =>
  command
    .hook("preAction", () => void queryCommands.add(command.name()))
    .addOption(new Option("--socket <path>", socketHelp).conflicts(["hosts", "hostfile"]))
    .option("--hosts <list>", "ask these nodes, written as for Slurm: n[01-04],login")
    .option("--hostfile <file>", "ask the nodes of an MPICH or Open MPI hostfile")
    .option("--tls <dir>", "a folder from `offramp certs user` (default: $OFFRAMP_TLS, else the agent's certificate)");

function count(text: string): number {
  if (/^\d{1,2}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a number of DPUs, such as 2.");
}

const HELP = `
--check runs the checks of \`doctor --hosts\` without the fabric test, and exits with 1 for a warning or
2 for a failure. It ignores warnings about versions, clocks, MTUs and certificates, which stop no job.
A host with no card passes unless --dpus is given. An agent that has just started gets 10 s to pair.`;

export const statusCommand = withTargetFlags(new Command("status"))
  .description("show an agent and the other side of its card; in a lab, every node's")
  .option("--groups", "show each group's ranks, their recent and pending calls, and whom they wait for")
  .option("--json", "print JSON")
  .addOption(
    new Option("--check", "for a health check: print one line and exit non-zero on a fault, else nothing").conflicts([
      "groups",
      "json",
    ]),
  )
  .addOption(
    new Option("--dpus <count>", "as --check, and fail a host with fewer paired DPUs")
      .argParser(count)
      .implies({ check: true })
      .conflicts(["groups", "json"]),
  )
  .addHelpText("after", HELP)
  .action(async (options: TargetOptions & { groups?: boolean; json?: boolean; check?: boolean; dpus?: number }) => {
    if (options.check) return (await import("../status/check.js")).checkStatus(options);
    const { showStatus } = await import("../status/show.js");
    await showStatus(options);
  });
