// One agent's process, kept running as systemd would keep it.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { printable } from "../../core/platform/text.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import type { LabFileAgent } from "./lab-file.js";

/** The built CLI, also when this file runs from source. */
export const CLI = join(dirname(createRequire(import.meta.url).resolve("offramp/package.json")), "dist/cli/main.js");

/** Long enough to compile the addons. */
const START_TIMEOUT_MS = 120_000;
const STOP_GRACE_MS = 5000;
const RESTART_DELAY_MS = 100;
const MAX_RESTART_DELAY_MS = 5000;
const LOG_LINES_SHOWN = 20;

export interface Supervisor {
  readonly env: NodeJS.ProcessEnv;
  /** The agent serves, under a new pid. */
  started(): void;
  report(message: string): void;
}

export class LabAgent implements LabFileAgent {
  readonly name: string;
  readonly socket: string;
  readonly address: string;
  readonly config: string;
  readonly log: string;
  readonly enter: string[];
  /** The pid of the last process that became ready. */
  pid = 0;

  readonly #supervisor: Supervisor;
  #running?: { child: ChildProcess; ended: Promise<string> };
  #wanted = false;
  #restart?: NodeJS.Timeout;

  constructor(entry: Omit<LabFileAgent, "pid">, supervisor: Supervisor) {
    this.name = entry.name;
    this.socket = entry.socket;
    this.address = entry.address;
    this.config = entry.config;
    this.log = entry.log;
    this.enter = entry.enter;
    this.#supervisor = supervisor;
  }

  /** Resolves once the agent serves. From then on it is restarted whenever it dies, until `stop`. */
  async start(): Promise<void> {
    if (this.#running) throw new OfframpError("FAILED_PRECONDITION", `${this.name} is already running`);
    clearTimeout(this.#restart);
    this.#wanted = true;
    const [program, ...args] = [...this.enter, process.execPath, CLI, "agent", "--config", this.config];
    const log = openSync(this.log, "a");
    // Detached, so that Ctrl-C reaches only the lab, which then stops things in order.
    const child = spawn(program, args, {
      stdio: ["ignore", log, log, "ipc"],
      env: this.#supervisor.env,
      detached: true,
    });
    closeSync(log);
    const ended = once(child, "exit")
      .then(([status, signal]) => (signal ? `was killed by ${signal}` : `exited with status ${status}`), messageOf)
      .finally(() => (this.#running = undefined));
    this.#running = { child, ended };

    let late = false;
    const deadline = setTimeout(() => (late = child.kill("SIGKILL")), START_TIMEOUT_MS);
    const ready = new Promise<void>((resolve) => child.on("message", (message) => message === "ready" && resolve()));
    const fault = await Promise.race([ready, ended]);
    clearTimeout(deadline);
    if (fault !== undefined) {
      const outcome = late ? `was not ready after ${START_TIMEOUT_MS / 1000} s` : fault;
      throw new OfframpError("UNAVAILABLE", `${this.name} cannot start: its agent ${outcome}. ${this.logTail()}`);
    }
    this.pid = child.pid!;
    this.#supervisor.started();
    void ended.then((outcome) => this.#restartAfter(RESTART_DELAY_MS, `${this.name} ${outcome}; restarting it`));
  }

  /** Ends the agent, and keeps it down until `start`. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    this.#wanted = false;
    clearTimeout(this.#restart);
    if (!this.#running) return;
    const { child, ended } = this.#running;
    child.kill(signal);
    // It may have been frozen.
    child.kill("SIGCONT");
    const deadline = setTimeout(() => child.kill("SIGKILL"), STOP_GRACE_MS);
    await ended;
    clearTimeout(deadline);
  }

  logTail(): string {
    const lines = readFileSync(this.log, "utf8").split("\n").filter(Boolean).slice(-LOG_LINES_SHOWN);
    if (lines.length === 0) return "Its log is empty.";
    return `Its log ends:${lines.map((line) => `\n  ${printable(line)}`).join("")}`;
  }

  #restartAfter(delayMs: number, why: string): void {
    if (!this.#wanted) return;
    this.#supervisor.report(why);
    const again = (error: unknown): void =>
      this.#restartAfter(Math.min(4 * delayMs, MAX_RESTART_DELAY_MS), messageOf(error));
    this.#restart = setTimeout(() => void this.start().catch(again), delayMs);
  }
}
