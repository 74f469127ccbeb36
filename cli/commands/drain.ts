import { Command } from "commander";
import type { TargetOptions } from "../status/targets.js";
import { decimal } from "./flags.js";
import { withTargetFlags } from "./status.js";

export const drainCommand = withTargetFlags(
  new Command("drain"),
  "the agent (default: $OFFRAMP_SOCKET; in a lab, every agent)",
)
  .description("refuse new groups, and wait for those that are running to end; with --hosts, on each host and its DPUs")
  .option("--timeout <seconds>", "how long to wait; the agent goes on draining afterwards", decimal(0), 3600)
  .option("--resume", "take new groups again")
  .action(async (options: TargetOptions & { timeout: number; resume?: boolean }) => {
    const { drain } = await import("../drain.js");
    await drain(options);
  });
