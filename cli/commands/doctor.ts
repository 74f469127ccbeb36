import { Command, Option } from "commander";
import type { TargetOptions } from "../status/targets.js";
import { withTargetFlags } from "./status.js";

const HELP = `
With --hosts, each healthy DPU exchanges 256 KiB with the next in a ring, over a connection that no
job uses. Both ends of a failed hop are then tried with a third DPU. Other pairs are not tested.

JSON:
  { state, side, checks: [{ id, state, summary, remedy }] }
  with --hosts: { state, nodes, probes, findings: [{ id, state, nodes, summary, advice, paste, remedies }] }
\`paste\` has the printed commands. Each of \`remedies\` is a { node, side, command } to run there as root.`;

export const doctorCommand = withTargetFlags(
  new Command("doctor"),
  "the agent to ask (default: the one in the settings)",
)
  .description(
    "find out what is wrong here or, with --hosts, on many nodes; exits with 0 if nothing, 1 for a warning, 2 for a failure",
  )
  .addOption(
    new Option("--config <file>", "the agent's settings (default: /etc/offramp/offramp.toml, if it exists)").conflicts([
      "hosts",
      "hostfile",
    ]),
  )
  .option("--json", "print JSON")
  .addHelpText("after", HELP)
  .action(async (options: TargetOptions & { config?: string; json?: boolean }) => {
    if ((options.hosts ?? options.hostfile) === undefined)
      await (await import("../doctor/show.js")).showDiagnosis(options);
    else await (await import("../doctor/rack/show.js")).showRackDiagnosis(options);
  });
