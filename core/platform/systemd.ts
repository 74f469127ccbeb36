// What the agent tells systemd, by the protocol of sd_notify(3).
import { getSystemErrorName } from "node:util";
import { system } from "../native/system.js";
import type { Log } from "./log.js";
import { printable } from "./text.js";

const STATUS_MS = 1000;
/** The watchdog's margin over the silence limit. It must not kill an agent that its peers are still waiting for. */
const WATCHDOG_MARGIN_MS = 5000;
/** systemd drops a message of more than 4 KiB, and would miss the watchdog's ping in it. */
const MAX_STATUS_LENGTH = 500;

/** Does nothing unless a service manager started this process. */
export class ServiceManager {
  private readonly socket: string | undefined;
  private readonly watchdogMs: number | undefined;
  /** State changes that have not been delivered yet. */
  private pending: string[] = [];
  private status = (): string => "";
  private failing = false;

  /** Removes systemd's variables from `env`, so that child processes cannot send notifications. */
  constructor(
    private readonly log: Log,
    env = process.env,
  ) {
    const { NOTIFY_SOCKET, WATCHDOG_USEC, WATCHDOG_PID } = env;
    for (const name of ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"]) delete env[name];
    this.socket = NOTIFY_SOCKET?.replace(/^@/, "\0");
    const watched = Number(WATCHDOG_USEC) > 0 && Number(WATCHDOG_PID ?? process.pid) === process.pid;
    this.watchdogMs = watched ? Number(WATCHDOG_USEC) / 1000 : undefined;
  }

  /**
   * Reports readiness, and starts a timer that updates the status and pings the watchdog. A stuck event loop stops the
   * pings.
   */
  ready(status: () => string, longestStallMs: number): void {
    if (!this.socket) return;
    this.status = status;
    const neededMs = longestStallMs + WATCHDOG_MARGIN_MS;
    const tooStrict = this.watchdogMs !== undefined && this.watchdogMs < neededMs;
    this.notify("READY=1", ...(tooStrict ? [`WATCHDOG_USEC=${1000 * neededMs}`] : []));
    setInterval(() => this.notify(), Math.min(STATUS_MS, (this.watchdogMs ?? Infinity) / 3)).unref();
  }

  /** Reports that the agent is stopping, and extends the unit's stop timeout to `withinMs`. */
  stopping(withinMs: number): void {
    this.notify("STOPPING=1", `EXTEND_TIMEOUT_USEC=${Math.ceil(withinMs * 1000)}`);
  }

  private notify(...changes: string[]): void {
    if (!this.socket) return;
    this.pending.push(...changes);
    // A lone surrogate left by the cut becomes U+FFFD, so the line stays valid UTF-8.
    const lines = [...this.pending, `STATUS=${printable(this.status()).slice(0, MAX_STATUS_LENGTH)}`];
    if (this.watchdogMs !== undefined) lines.push("WATCHDOG=1");
    const sent = system().sendDatagram(this.socket, lines.join("\n"));
    if (sent >= 0) this.pending = [];
    else if (!this.failing) this.log.warn({ error: getSystemErrorName(sent) }, "cannot reach the service manager");
    this.failing = sent < 0;
  }
}
