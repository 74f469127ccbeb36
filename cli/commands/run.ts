import { Command, InvalidArgumentError, Option } from "commander";
import type { JobFlags, Section } from "../jobs/request.js";
import { duration } from "./flags.js";

function count(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError(text === "p" ? "Write -n for -np." : "Give a whole number from 1 up.");
}

const milliseconds = (text: string): number => Math.ceil(duration()(text) * 1000);

/** A name without a value takes its value from this process's environment. */
function variable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value = process.env[name ?? ""]] = /^([^=]+)(?:=(.*))?$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError("Write NAME=VALUE, or NAME.");
  if (value === undefined) throw new InvalidArgumentError("No such variable is set here; write NAME=VALUE.");
  return { ...earlier, [name]: value };
}

const withCommandFlags = (command: Command): Command =>
  command
    .argument("<program...>", "what to run, with its arguments; a lone : starts the next command")
    .optionsGroup("For one command:")
    .option("-n, --processes <count>", "how many to start (default: one for each slot, or for each node)", count)
    .addOption(new Option("--on <side>", "where on a node they run (default: host)").choices(["host", "dpu"]))
    .option("--per-node <count>", "how many consecutive ranks each node gets, in place of its slots", count)
    .option("--host <list>", "use only these of the job's hosts, or of their DPUs")
    .option("--wdir <dir>", "the working directory (default: this one)")
    .option("--path <dirs>", "look for the program here before $PATH")
    .option("--env <name[=value]>", "set a variable; may be repeated", variable)
    .passThroughOptions();

/** `words` starts at the first command's program, as its flags have been read. */
function readSections(flags: Omit<Section, "words">, words: string[]): Section[] {
  const groups: string[][] = [[]];
  for (const word of words) {
    if (word === ":") groups.push([]);
    else groups.at(-1)!.push(word === "\\:" ? ":" : word);
  }
  return groups.map((group, index) => {
    if (index === 0) return { ...flags, words: group };
    const hint = "(flags for the whole job go before the first program; write \\: for an argument that is a colon)";
    const next = withCommandFlags(new Command("run")).helpOption(false).showHelpAfterError(hint);
    return { ...next.parse(group, { from: "user" }).opts(), words: next.args };
  });
}

const HELP = `
Example:
  offramp run -n 4 --on host ./app : -n 2 --on dpu ./helper
Write '\\:' for an argument that is a colon.

Placement on the nodes a and b:
  -n 5                              a a a b b
  -n 5 --per-node 2                 a a b b a
  -n 6, with the hostfile a:2, b    a a b a a b
  -n 1 x : -n 1 y                   a b
DPU ranks are placed separately, without slots, and are shared evenly among a node's paired DPUs.

Ranks inherit your variables, except those of other launchers: PMI_*, PMIX_*, OMPI_COMM_WORLD_*,
TORCHELASTIC_*, and RANK and WORLD_SIZE with their LOCAL_ and GROUP_ forms. --env can set those,
except PMI_RANK, PMI_SIZE, PMI_JOBID and PMI_FD.

SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM and SIGCONT go to each rank's process
group, and Ctrl-Z stops the ranks. For nohup to work, run offramp itself, not through npx or node.`;

export const runCommand = withCommandFlags(new Command("run"))
  .summary("run a job on hosts and DPUs")
  .description("Starts processes through the agents, shows their output, and returns the first failure's status.")
  .usage("[options] PROGRAM [ARGUMENTS...] [: [options] PROGRAM [ARGUMENTS...]]...")
  .optionsGroup("For the whole job:")
  .option("--hosts <list>", "its nodes, as in n[01-04] (default: the Slurm allocation's, the lab's, or this one)")
  .option("--hostfile <file>", "its nodes and their slots, from an MPICH or Open MPI hostfile")
  .option("--genv <name[=value]>", "set a variable for every command; may be repeated", variable)
  .option("--clean-env", "do not pass on this shell's variables")
  .option("-l, --label", "start each line of output with RANK, or RANK,SPAWN in a spawned job")
  .option("-u, --unbuffered", "show output as it comes, and not in whole lines")
  .option("--timeout <time>", "end the job after this long, with status 124: seconds, or 15m, 2h", milliseconds)
  .option("--socket <path>", "the agent that starts the job (default: $OFFRAMP_SOCKET)")
  .addHelpText("after", HELP)
  .action(async (words: string[], flags: JobFlags & Omit<Section, "words">) => {
    const sections = readSections(flags, words);
    const { run } = await import("../jobs/run.js");
    process.exitCode = await run(flags, sections);
  });
