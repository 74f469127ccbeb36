import { Command } from "commander";
import { MAX_SELFTEST_SECONDS, MIN_SELFTEST_SECONDS } from "../../common/agents/selftest.js";
import type { SelftestFlags } from "../selftest/command.js";
import { number } from "./flags.js";
import { withTargetFlags } from "./status.js";

export const selftestCommand = withTargetFlags(new Command("selftest"))
  .summary("check collectives on the DPUs, and compare them with the hosts' CPUs")
  .description(
    "Checks results, and measures latency, bandwidth, host CPU and overlap on the DPUs and on the hosts' CPUs. " +
      "Writes a report that holds no names, addresses or keys. Run it as root on a host.",
  )
  .option("--seconds <s>", "roughly how long to run", number(MIN_SELFTEST_SECONDS, MAX_SELFTEST_SECONDS), 60)
  .option("--out <file>", "the report, which must not exist (default: offramp-selftest-DATE.json)")
  .action(async (flags: SelftestFlags) => {
    const { runSelftest } = await import("../selftest/command.js");
    process.exitCode = await runSelftest(flags);
  });
