import { Command, InvalidArgumentError, Option } from "commander";

interface Flags {
  nodes?: number;
  dpus?: number | number[];
  link: "dma" | "tcp";
  netns?: boolean;
  pin?: boolean;
}

function count(text: string): number {
  if (!/^\s*\d+\s*$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

const counts = (text: string): number | number[] => (text.includes(",") ? text.split(",").map(count) : count(text));

const HELP = `
A lab holds at most 64 hosts and DPUs in all, with up to 8 DPUs per node. COMMAND gets:
  OFFRAMP_SOCKET      the socket of its machine's agent
  OFFRAMP_RENDEZVOUS  the address of node 0's host agent
  OFFRAMP_LAB         the path of the lab file
Ctrl-C, SIGTERM and SIGHUP are passed on to COMMAND, which is killed if it still runs 5 s later.`;

export const labCommand = new Command("lab")
  .summary("run an emulated cluster on this machine")
  .description("Starts an emulated cluster, runs COMMAND in it (or waits for Ctrl-C), and leaves nothing behind.")
  .usage("[options] [-- COMMAND...]\n       offramp lab exec NODE -- COMMAND...")
  .argument("[command...]", "runs on node 0's host once every DPU is paired; the lab returns its status")
  .option("--nodes <n>", "the number of nodes (default: 2)", count)
  .option("--dpus <n>", "DPUs per node, or a list with a number for each node, such as 2,1,0 (default: 1)", counts)
  .addOption(new Option("--link <kind>", "the data link from host to DPU").choices(["dma", "tcp"]).default("dma"))
  .option("--netns", "give each host and DPU a network namespace, wired like a real card (needs root and iproute2)")
  .option("--pin", "keep hosts and COMMAND on the first half of the cores, and DPUs on the second")
  .enablePositionalOptions()
  .passThroughOptions()
  .addHelpText("after", HELP)
  .action(async (command: string[], { dpus, ...flags }: Flags) => {
    const { runLab } = await import("../lab/commands.js");
    process.exitCode = await runLab({ ...flags, dpusPerNode: dpus }, command);
  });

labCommand
  .command("exec")
  .description("run a command as on one host or DPU of the running lab")
  .usage("NODE -- COMMAND...")
  .argument("<node>", "host0, dpu0, dpu0-1 (a second card), host1 and so on; node1 and 1 mean host1")
  .argument("<command...>", "what to run there")
  .passThroughOptions()
  .action(async (node: string, command: string[]) => {
    const { execInLab } = await import("../lab/commands.js");
    // Once past NODE, commander passes everything through, the separator included.
    process.exitCode = await execInLab(node, command[0] === "--" ? command.slice(1) : command);
  });
