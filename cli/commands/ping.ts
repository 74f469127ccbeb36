import { Command } from "commander";
import type { TargetOptions } from "../status/targets.js";
import { withTargetFlags } from "./status.js";

const HELP = `
Hops:
  client   from this command to the agent, over gRPC
  pairing  from a host to each of its DPUs, over the pairing link
  data     a DPU's reads and writes of its host's memory, as in a call
  fabric   from each DPU to the next in the list, over the link that groups use
The rates are rough, and the test briefly competes with running jobs. \`offramp bench\` is the benchmark.`;

export const pingCommand = withTargetFlags(new Command("ping"))
  .description("measure the round trip and rate of each hop, from this program to the next node's DPU")
  .option("--json", "print JSON")
  .addHelpText("after", HELP)
  .action(async (options: TargetOptions & { json?: boolean }) => {
    const { showPing } = await import("../ping/show.js");
    await showPing(options);
  });
