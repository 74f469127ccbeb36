import { Command } from "commander";
import type { ConfigOptions } from "../../core/platform/config/config.js";
import { withConfigFlags } from "./config.js";

export const agentCommand = withConfigFlags(new Command("agent"))
  .description("run the daemon, on a host or on a DPU")
  .action(async (options: ConfigOptions) => {
    const { runAgent } = await import("../run-agent.js");
    await runAgent(options);
  });
