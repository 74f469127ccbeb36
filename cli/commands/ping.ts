import { Command } from "commander";
import type { TargetOptions } from "../status/targets.js";
import { withTargetFlags } from "./status.js";

export const pingCommand = withTargetFlags(new Command("ping"))
  .description("measure the round trip and rate of each hop, from this program to the next node's DPU")
  .option("--json", "print JSON")
  .action(async (options: TargetOptions & { json?: boolean }) => {
    const { showPing } = await import("../ping/show.js");
    await showPing(options);
  });
