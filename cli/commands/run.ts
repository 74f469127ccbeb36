import { Command, InvalidArgumentError, Option } from "commander";
import type { JobFlags, Section } from "../jobs/request.js";

function count(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError(text === "p" ? "Write -n for -np." : "Give a whole number from 1 up.");
}

const UNITS_MS: Record<string, number> = { "": 1000, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

function duration(text: string): number {
  const [, number, unit = ""] = /^(\d+(?:\.\d+)?)([smhd]?)$/.exec(text) ?? [];
  if (Number(number) > 0) return Math.ceil(Number(number) * UNITS_MS[unit]!);
  throw new InvalidArgumentError("Give a time above 0: seconds, or as in 90s, 15m, 2h or 1d.");
}

/** A name alone takes its value from here. */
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
    .option("--per-node <count>", "how many each node takes in its turn", count)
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

export const runCommand = withCommandFlags(new Command("run"))
  .summary("run a job on hosts and DPUs")
  .description("Starts processes through the agents, shows their output, and returns the first failure's status.")
  .usage("[options] PROGRAM [ARGUMENTS...] [: [options] PROGRAM [ARGUMENTS...]]...")
  .optionsGroup("For the whole job:")
  .option("--hosts <list>", "its nodes, as in n[01-04] (default: the Slurm allocation's, the lab's, or this one)")
  .option("--hostfile <file>", "its nodes and their slots, from an MPICH or Open MPI hostfile")
  .option("--genv <name[=value]>", "set a variable for every command; may be repeated", variable)
  .option("--clean-env", "do not pass on this shell's variables")
  .option("-l, --label", "start each line of output with its rank")
  .option("-u, --unbuffered", "show output as it comes, and not in whole lines")
  .option("--timeout <time>", "end the job after this long, with status 124: seconds, or 15m, 2h", duration)
  .option("--socket <path>", "the agent that heads the job (default: $OFFRAMP_SOCKET)")
  .addHelpText("after", "\nExample:\n  offramp run -n 4 --on host ./app : -n 2 --on dpu ./helper")
  .action(async (words: string[], flags: JobFlags & Omit<Section, "words">) => {
    const sections = readSections(flags, words);
    const { run } = await import("../jobs/run.js");
    process.exitCode = await run(flags, sections);
  });
