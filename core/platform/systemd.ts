// What the agent tells systemd, by the protocol of sd_notify(3).
import { getSystemErrorName } from "node:util";
import { system } from "../native/system.js";
import type { Log } from "./log.js";
import { printable } from "./text.js";

const STATUS_MS = 1000;
/** The watchdog must not kill an agent that others still wait for. */
const WATCHDOG_MARGIN_MS = 5000;
/** systemd drops a message of more than 4 KiB, and would miss the watchdog's ping in it. */
const MAX_STATUS_LENGTH = 500;

/** Does nothing unless a service manager started this process. */
export class ServiceManager {
  private readonly socket: string | undefined;
  private readonly watchdogMs: number | undefined;
  /** Changes of state that have yet to get through. */
  private news: string[] = [];
  private status = (): string => "";
  private failing = false;

  /** Takes its variables out of `env`, so that no program we start speaks for us. */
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

  /** From now on a timer keeps the status line fresh and feeds the watchdog, so a stuck event loop starves it. */
  ready(status: () => string, longestStallMs: number): void {
    if (!this.socket) return;
    this.status = status;
    const neededMs = longestStallMs + WATCHDOG_MARGIN_MS;
    const tooStrict = this.watchdogMs !== undefined && this.watchdogMs < neededMs;
    this.tell("READY=1", ...(tooStrict ? [`WATCHDOG_USEC=${1000 * neededMs}`] : []));
    setInterval(() => this.tell(), Math.min(STATUS_MS, (this.watchdogMs ?? Infinity) / 3)).unref();
  }

  /** Asks for that long to stop in, whatever the unit's own timeout. */
  stopping(withinMs: number): void {
    this.tell("STOPPING=1", `EXTEND_TIMEOUT_USEC=${Math.ceil(withinMs * 1000)}`);
  }

  private tell(...news: string[]): void {
    if (!this.socket) return;
    this.news.push(...news);
    // A lone surrogate left by the cut becomes U+FFFD, so the line stays valid UTF-8.
    const lines = [...this.news, `STATUS=${printable(this.status()).slice(0, MAX_STATUS_LENGTH)}`];
    if (this.watchdogMs !== undefined) lines.push("WATCHDOG=1");
    const sent = system().sendDatagram(this.socket, lines.join("\n"));
    if (sent >= 0) this.news = [];
    else if (!this.failing) this.log.warn({ error: getSystemErrorName(sent) }, "cannot reach the service manager");
    this.failing = sent < 0;
  }
}
