import { Command } from "commander";

export const doctorCommand = new Command("doctor")
  .description("find out what is wrong on this host or DPU; exits with 0 if nothing, 1 for a warning, 2 for a failure")
  .option("--config <file>", "the agent's settings (default: /etc/offramp/offramp.toml, if it exists)")
  .option("--socket <path>", "the agent to ask (default: the one in the settings)")
  .option("--json", "print JSON")
  .action(async (options: { config?: string; socket?: string; json?: boolean }) => {
    const { showDiagnosis } = await import("../doctor/show.js");
    await showDiagnosis(options);
  });
