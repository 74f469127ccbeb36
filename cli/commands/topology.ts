import { Command } from "commander";
import type { TargetOptions } from "../status/targets.js";
import { withTargetFlags } from "./status.js";

const HELP = `
States:
  paired        a test transfer has crossed the data link each way
  degraded      calls work, but the pairing link is down
  unpaired      calls do not work; the reason is below the table
  unregistered  no agent has called from the card`;

export const topologyCommand = withTargetFlags(new Command("topology"))
  .description("show every node's host, DPUs, links and state")
  .option("--json", "print JSON")
  .addHelpText("after", HELP)
  .action(async (options: TargetOptions & { json?: boolean }) => {
    const { showTopology } = await import("../topology/show.js");
    await showTopology(options);
  });
