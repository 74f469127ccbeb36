import { Command, Option } from "commander";
import type { ConfigOptions } from "../../core/platform/config/config.js";
import { collect } from "./flags.js";

/** Adds the flags that say how an agent is configured. They parse to `ConfigOptions`. */
export const withConfigFlags = (command: Command): Command =>
  command
    .addOption(new Option("--role <role>", "the side, in place of what the PCI bus says").choices(["host", "dpu"]))
    .option("--config <file>", "the settings (default: /etc/offramp/offramp.toml, if it exists)")
    .option("--set <key=value>", "override a setting; may be repeated", collect);

const NOTES = `
The exit status is 2 for an error, and 0 if there are only warnings.
The check writes nothing and opens no port, so it can run beside the agent.
To check file permissions too, run it as the agent's user, offramp.`;

export const configCommand = new Command("config").description("check an agent's settings");

withConfigFlags(configCommand.command("check"))
  .description("check what an agent would check at its start, and show each setting with its source")
  .option("--json", "print JSON")
  .addHelpText("after", NOTES)
  .action(async (options: ConfigOptions & { json?: boolean }) => {
    const { showCheck } = await import("../config/show.js");
    showCheck(options);
  });
