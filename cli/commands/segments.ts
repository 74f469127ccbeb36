import { Command } from "commander";
import type { SegmentsOptions } from "../segments/commands.js";

export const segmentsCommand = new Command("segments").description(
  "list, put, get and remove the named segments in a DPU's pool",
);

const subcommand = (name: string, description: string): Command =>
  segmentsCommand
    .command(name, { isDefault: name === "list" })
    .description(description)
    .option("--socket <path>", "the agent (default: $OFFRAMP_SOCKET, else /run/offramp/agent.sock)")
    .option("--dpu <name>", "which DPU, by name or id, on a host with several")
    .option("--user <name>", "for root: whose segments")
    .option("--json", "print JSON");

const commands = (): Promise<typeof import("../segments/commands.js")> => import("../segments/commands.js");

subcommand("list", "show the pool's space and connections, and your segments; root sees every user's")
  .alias("ls")
  .action(async (options: SegmentsOptions) => (await commands()).list(options));

subcommand("put", "copy a file into the pool; a segment of that name is replaced whole, or not at all")
  .argument("<name>", "the segment")
  .argument("<file>", 'the file, or "-" for standard input, which is first saved in $TMPDIR')
  .action(async (name: string, file: string, options: SegmentsOptions) => (await commands()).put(name, file, options));

subcommand("get", "copy a segment into a file, which is replaced whole, or not at all")
  .argument("<name>", "the segment")
  .argument("<file>", 'the file, or "-" for standard output')
  .action(async (name: string, file: string, options: SegmentsOptions) => (await commands()).get(name, file, options));

subcommand("remove", "delete segments, and free their space")
  .alias("rm")
  .argument("<name...>", "the segments")
  .action(async (names: string[], options: SegmentsOptions) => (await commands()).remove(names, options));
