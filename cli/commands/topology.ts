import { Command } from "commander";
import type { TargetOptions } from "../status/targets.js";
import { withTargetFlags } from "./status.js";

export const topologyCommand = withTargetFlags(new Command("topology"))
  .description("show every node's host, DPUs, links and state")
  .option("--json", "print JSON")
  .action(async (options: TargetOptions & { json?: boolean }) => {
    const { showTopology } = await import("../topology/show.js");
    await showTopology(options);
  });
