import { Argument, Command, Option } from "commander";
import type { BenchFlags } from "../bench/command.js";
import { OPERATIONS, type OperationName } from "../bench/operations.js";
import { DATATYPES } from "../../common/calls/gen/tables.js";
import { REDUCE_OPS } from "../bench/patterns.js";
import { parseSizes } from "../bench/sizes.js";
import { number, wholeNumber } from "./flags.js";

const DEFAULT_SIZES = "16-16M";
const count = wholeNumber(1, 1_000_000);
const seconds = number(0, 600);

const HELP = `
Columns:
  time      the slowest rank's mean over back-to-back calls; for ping-pong, half the round trip
  algbw     size / time
  busbw     algbw x 2(n-1)/n for allreduce; x (n-1)/n for reduce-scatter, allgather, gather,
            scatter and alltoall; otherwise algbw
  overall   the time to start a call, compute for as long as \`time\`, and wait
  compute   the computing alone
  overlap   100% - (overall - compute) / time, and at least 0, as in the OSU benchmarks
  host CPU  user and system time of the ranks and their host agents, per rank. It includes one
            status request to each agent, which shows when the calls are few

For write, read and atomics (fetch-add), each rank of the first half targets one of the second.
With --in-place, float reductions are timed on zeros, which cannot overflow.`;

export const benchCommand = new Command("bench")
  .summary("measure a collective or a one-sided call")
  .description(
    "Measures time, bandwidth, overlap and host CPU over a range of sizes, and checks the results. " +
      "In a lab it starts ranks on every node. Under a launcher it is one rank.",
  )
  .addArgument(new Argument("<operation>", "what to measure").choices(Object.keys(OPERATIONS)))
  .addOption(
    new Option("--sizes <list>", "bytes in a rank's larger buffer, such as 8,1M; a range goes up in steps of 4x")
      .argParser(parseSizes)
      .default(parseSizes(DEFAULT_SIZES), DEFAULT_SIZES),
  )
  .addOption(new Option("--type <type>", "of the elements").choices(Object.keys(DATATYPES)).default("f32"))
  .addOption(new Option("--op <op>", "for a reduction").choices(REDUCE_OPS).default("sum"))
  .option("--in-place", "use one buffer for the input and the result")
  .option("--seconds <s>", "roughly how long each timed phase of a size lasts", seconds, 0.25)
  .addOption(new Option("--iterations <n>", "time this many calls instead").argParser(count).conflicts("seconds"))
  .option("--warm-up <s>", "seconds of untimed calls, shared among the sizes", seconds, 3)
  .option("--ranks-per-node <n>", "in a lab, the ranks to start on each host (default: 1)", count)
  .addOption(
    new Option("--placement <side>", "where the collective runs").choices(["dpu", "host", "any"]).default("dpu"),
  )
  .option("--algorithm <name>", "force an algorithm")
  .option("--json", "print the report as JSON")
  .addHelpText("after", HELP)
  .action(async (operation: OperationName, flags: BenchFlags) => {
    const { runBench } = await import("../bench/command.js");
    process.exitCode = await runBench(operation, flags);
  });
