import { Argument, Command } from "commander";
import { COMPLETIONS } from "../completion.js";

const EXAMPLES = `
Examples:
  offramp completion bash >~/.local/share/bash-completion/completions/offramp
  offramp completion zsh >"\${fpath[1]}/_offramp"
  offramp completion fish >~/.config/fish/completions/offramp.fish`;

export const completionCommand = new Command("completion")
  .summary("print a shell's completion script")
  .description("Prints a shell's completion script. The .deb and the RPM install all three already.")
  .addArgument(new Argument("<shell>", "the shell").choices(Object.keys(COMPLETIONS)))
  .addHelpText("after", EXAMPLES)
  .action((shell: keyof typeof COMPLETIONS, _flags, { parent }: Command) => console.log(COMPLETIONS[shell](parent!)));
