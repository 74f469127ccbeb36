// Passes this process's signals on to its job.
import { constants } from "node:os";
import { Metadata } from "@grpc/grpc-js";
import type { JobsClient } from "../../common/api.js";
import { hangupIsIgnored } from "../hangup.js";

const ENDING: NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"];
const PASSED: NodeJS.Signals[] = [...ENDING, "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGTSTP", "SIGCONT"];
/** One Ctrl-C arrives twice under a wrapper that passes it on, as `offramp lab` and timeout(1) do. */
const DUPLICATE_MS = 300;
/** How long a second Ctrl-C waits for the job to end. Exiting ends it too. */
const KILL_MS = 6000;

export class SignalRelay {
  private job: string | undefined;
  /** Signals that arrived before the job had started. */
  private readonly early = new Set<NodeJS.Signals>();
  private interruptedAt: number | undefined;
  private readonly listener = (signal: NodeJS.Signals): void => this.pass(signal);

  /** `giveUp` exits, which ends the job. */
  constructor(
    private readonly client: JobsClient,
    private readonly giveUp: (status: number) => void,
  ) {
    for (const signal of PASSED) process.on(signal, this.listener);
  }

  begin(job: string): void {
    this.job = job;
    for (const signal of this.early) this.pass(signal);
  }

  close(): void {
    for (const signal of PASSED) process.off(signal, this.listener);
  }

  private pass(signal: NodeJS.Signals): void {
    if (signal === "SIGHUP" && hangupIsIgnored()) return;
    const { job, interruptedAt } = this;
    const status = 128 + constants.signals[signal];
    if (job === undefined) return ENDING.includes(signal) ? this.giveUp(status) : void this.early.add(signal);
    if (signal === "SIGINT") {
      if (interruptedAt === undefined) this.interruptedAt = performance.now();
      else if (performance.now() - interruptedAt < DUPLICATE_MS) return;
      else return this.killThen(job, status);
    }
    // Ranks have no terminal, and the kernel discards SIGTSTP for such process groups, so they get SIGSTOP.
    const request = { job, signal: signal === "SIGTSTP" ? "SIGSTOP" : signal };
    // The call has no deadline, so it survives a stalled agent. The job's own stream detects a lost agent.
    this.client.signalJob(request, () => {
      if (signal === "SIGTSTP") process.kill(process.pid, "SIGSTOP");
    });
  }

  /** From here on, a further signal has its usual effect. */
  private killThen(job: string, status: number): void {
    this.close();
    this.client.killJob({ job }, new Metadata(), { deadline: Date.now() + KILL_MS }, () => this.giveUp(status));
  }
}
