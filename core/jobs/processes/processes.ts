// One job's ranks on this machine. Their parent is a supervisor, a process of offramp-launcher, which kills them and their
// descendants when this connection ends.
//
//   open VERSION USER                          opened | refused WHY
//   start ID STDIN CWD ARGC ARGV... ENV...     stream ID FD, for each; then started ID PID | failed ID STAGE ERRNO
//   signal PID NUMBER                          exited ID CODE SIGNAL, whenever a rank exits
//   end                                        closes the socket, once no process is left
import { Socket } from "node:net";
import { constants } from "node:os";
import { OfframpError } from "../../../common/errors.js";
import { system } from "../../native/system.js";
import { Countdown } from "../../platform/countdown.js";
import { quoted } from "../../platform/text.js";
import { Channel } from "./channel.js";
import { checkCommand, startError } from "./faults.js";
import { type Command, type Exit, PMI_FD, type Processes, type RankProcess } from "./starter.js";

const VERSION = 1;
/** Looking up the user may wait for a directory server, and loading a program for a file server. */
const OPEN_SECONDS = 30;
const START_SECONDS = 60;
/**
 * A process in a hung system call dies only when the call returns. After this long, we leave the supervisor to wait.
 */
const END_SECONDS = 10;

const SIGNAL_NAMES = new Map(
  (Object.entries(constants.signals) as [NodeJS.Signals, number][]).reverse().map(([name, number]) => [number, name]),
);

const exitOf = (code: number, signal: number): Exit =>
  signal === 0 ? { status: code } : { status: 128 + signal, signal: SIGNAL_NAMES.get(signal) };

interface Starting {
  readonly command: Command;
  /** Our ends of the rank's streams, by the rank's descriptor number. */
  readonly streams: Map<number, number>;
  readonly deadline: Countdown;
  resolve(rank: RankProcess): void;
  reject(error: OfframpError): void;
}

export class SupervisedProcesses implements Processes {
  readonly opened: Promise<void>;
  /** Resolves when the supervisor has closed the connection, or has timed out. */
  readonly gone: Promise<void>;
  private readonly channel: Channel;
  private readonly starting = new Map<number, Starting>();
  private readonly running = new Map<number, (exit: Exit) => void>();
  private opening!: { resolve(): void; reject(error: OfframpError): void };
  private markGone!: () => void;
  private deadline: Countdown;
  private ended?: OfframpError;
  private nextId = 0;

  /** Takes over `fd`, a connection to a supervisor. */
  constructor(
    fd: number,
    private readonly user: string,
  ) {
    this.opened = new Promise((resolve, reject) => (this.opening = { resolve, reject }));
    this.gone = new Promise((resolve) => (this.markGone = resolve));
    this.channel = new Channel(fd, {
      message: (fields, descriptor) => this.receive(fields, descriptor),
      closed: () => this.close(new OfframpError("UNAVAILABLE", "the launcher has gone; its log may say why")),
    });
    this.channel.send(["open", VERSION, user]);
    const late = () => this.close(new OfframpError("TIMED_OUT", "the launcher does not answer"));
    this.deadline = new Countdown(OPEN_SECONDS, late);
  }

  start(command: Command): Promise<RankProcess> {
    return new Promise((resolve, reject) => {
      if (this.ended) throw this.ended;
      checkCommand(command);
      const { program, args, env, cwd, stdin } = command;
      const id = this.nextId++;
      const late = `${quoted(program)} has not started after ${START_SECONDS} s; is its file server down?`;
      const deadline = new Countdown(START_SECONDS, () => this.abandon(id, new OfframpError("TIMED_OUT", late)));
      this.starting.set(id, { command, streams: new Map(), deadline, resolve, reject });
      const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
      this.channel.send(["start", id, Number(stdin), cwd, 1 + args.length, program, ...args, ...variables]);
    });
  }

  end(): Promise<void> {
    if (this.ended) return this.gone;
    const ended = (this.ended = new OfframpError("CANCELLED", "the job has ended"));
    this.channel.send(["end"]);
    this.deadline.stop();
    this.deadline = new Countdown(END_SECONDS, () => this.close(ended));
    return this.gone;
  }

  private receive([kind, subject = "", first = "", second]: string[], descriptor?: number): void {
    const id = Number(subject);
    const start = this.starting.get(id);
    if (descriptor !== undefined) {
      if (start) start.streams.set(Number(first), descriptor);
      else system().close(descriptor);
    } else if (kind === "opened") {
      if (!this.ended) this.deadline.stop();
      this.opening.resolve();
    } else if (kind === "refused") {
      this.close(new OfframpError("PERMISSION_DENIED", `cannot run a job as ${quoted(this.user)}: ${subject}`));
    } else if (kind === "exited") {
      this.exited(id, exitOf(Number(first), Number(second)));
    } else if (start && kind === "failed") {
      this.abandon(id, startError(start.command, first, Number(second)));
    } else if (start && kind === "started") {
      this.started(id, start, Number(first));
    }
  }

  private started(id: number, start: Starting, pid: number): void {
    const { command, streams } = start;
    // The kernel drops a passed descriptor that we have no room for.
    if (streams.size < 3 + Number(command.stdin)) {
      return this.abandon(id, startError(command, "resources", constants.errno.EMFILE));
    }
    this.starting.delete(id);
    start.deadline.stop();
    const open = (fd: number): Socket =>
      new Socket({ fd: streams.get(fd), readable: fd !== 0, writable: fd === 0 || fd === PMI_FD }).on(
        "error",
        () => {},
      );
    start.resolve({
      pid,
      stdin: command.stdin ? open(0) : undefined,
      stdout: open(1),
      stderr: open(2),
      pmi: open(PMI_FD),
      exited: new Promise((resolve) => this.running.set(id, resolve)),
      signal: (signal) => {
        const number = constants.signals[signal] as number | undefined;
        if (number && this.running.has(id)) this.channel.send(["signal", pid, number]);
      },
    });
  }

  private exited(id: number, exit: Exit): void {
    const report = this.running.get(id);
    this.running.delete(id);
    // Waits for one more poll, so that the rank's last PMI request, such as "abort", is handled before its exit.
    if (report) setImmediate(() => setImmediate(report, exit));
  }

  private abandon(id: number, error: OfframpError): void {
    const start = this.starting.get(id)!;
    this.starting.delete(id);
    start.deadline.stop();
    for (const fd of start.streams.values()) system().close(fd);
    start.reject(error);
  }

  private close(error: OfframpError): void {
    this.ended ??= error;
    this.deadline.stop();
    this.channel.close();
    this.opening.reject(this.ended);
    for (const id of this.starting.keys()) this.abandon(id, this.ended);
    for (const id of this.running.keys()) this.exited(id, exitOf(0, constants.signals.SIGKILL));
    this.markGone();
  }
}
