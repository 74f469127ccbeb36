import { Command } from "commander";
import type { TargetOptions } from "../status/targets.js";
import { withTargetFlags } from "./status.js";

export const jobsCommand = withTargetFlags(new Command("jobs"))
  .description("list your running jobs; root sees everyone's")
  .option("--json", "print JSON")
  .action(async (options: TargetOptions & { json?: boolean }) => {
    const { showJobs } = await import("../jobs/control.js");
    await showJobs(options);
  });

export const signalCommand = withTargetFlags(new Command("signal"))
  .description("send a signal to every process of a job")
  .argument("<signal>", "as USR1, SIGUSR1 or 10")
  .argument("<job...>", "from `offramp jobs`")
  .action(async (signal: string, jobs: string[], options: TargetOptions) => {
    const { signalJobs } = await import("../jobs/control.js");
    await signalJobs(signal, jobs, options);
  });

export const killCommand = withTargetFlags(new Command("kill"))
  .description("end a job, and wait until its processes are gone")
  .argument("<job...>", "from `offramp jobs`")
  .action(async (jobs: string[], options: TargetOptions) => {
    const { killJobs } = await import("../jobs/control.js");
    await killJobs(jobs, options);
  });
