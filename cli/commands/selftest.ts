import { Command, InvalidArgumentError } from "commander";
import { MAX_SELFTEST_SECONDS, MIN_SELFTEST_SECONDS } from "../../common/agents/selftest.js";
import type { SelftestFlags } from "../selftest/command.js";
import { withTargetFlags } from "./status.js";

function seconds(text: string): number {
  if (Number(text) >= MIN_SELFTEST_SECONDS && Number(text) <= MAX_SELFTEST_SECONDS) return Number(text);
  throw new InvalidArgumentError(`Give a number from ${MIN_SELFTEST_SECONDS} to ${MAX_SELFTEST_SECONDS}.`);
}

export const selftestCommand = withTargetFlags(new Command("selftest"))
  .summary("check collectives on the DPUs, and compare them with the hosts' CPUs")
  .description(
    "Checks results, and measures latency, bandwidth, host CPU and overlap on the DPUs and on the hosts' CPUs. " +
      "Writes a report that holds no names, addresses or keys. Run it as root on a host.",
  )
  .option("--seconds <s>", "roughly how long to run", seconds, 60)
  .option("--out <file>", "the report, which must not exist (default: offramp-selftest-DATE.json)")
  .action(async (flags: SelftestFlags) => {
    const { runSelftest } = await import("../selftest/command.js");
    process.exitCode = await runSelftest(flags);
  });
