import { Command, Option } from "commander";

export const agentCommand = new Command("agent")
  .description("run the daemon, on a host or on a DPU")
  .addOption(new Option("--role <role>", "the side, in place of what the PCI bus says").choices(["host", "dpu"]))
  .option("--config <file>", "the settings (default: /etc/offramp/offramp.toml, if it exists)")
  .action(async (options: { role?: "host" | "dpu"; config?: string }) => {
    const { runAgent } = await import("../run-agent.js");
    await runAgent(options);
  });
