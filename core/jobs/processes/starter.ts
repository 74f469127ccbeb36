// How an agent starts ranks on its own machine.
import type { Duplex, Readable, Writable } from "node:stream";
import { OfframpError } from "../../../common/errors.js";

/** The descriptor on which a rank finds its PMI socket. */
export const PMI_FD = 3;

export interface Command {
  /** Looked up as execvp would, in the PATH of `env` and from `cwd`, but never handed to a shell. */
  readonly program: string;
  readonly args: readonly string[];
  /** The whole environment. Only HOME, USER, LOGNAME and PATH are added, where they are missing. */
  readonly env: Readonly<Record<string, string>>;
  /** Empty means the user's home. */
  readonly cwd: string;
  /** If false, the rank reads /dev/null. */
  readonly stdin: boolean;
}

export interface Exit {
  /** The exit code, or 128 plus the signal's number, as in a shell. */
  readonly status: number;
  readonly signal?: NodeJS.Signals;
}

/** An error on one of its streams only closes that stream. */
export interface RankProcess {
  readonly pid: number;
  readonly stdin?: Writable;
  /** A descendant may hold these open after the rank's exit. They end once `Processes.end` has killed it. */
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly pmi: Duplex;
  /** Never rejects. A rank whose launcher is lost counts as killed by SIGKILL. */
  readonly exited: Promise<Exit>;
  /** Signals the rank's process group. Does nothing once the rank has exited. */
  signal(signal: NodeJS.Signals): void;
}

/** One job's ranks on this machine, with all their descendants. They die with the agent, however it dies. */
export interface Processes {
  /** Resolves once the program runs, or rejects with a StartError. Call it for all ranks at once: starts overlap. */
  start(command: Command): Promise<RankProcess>;
  /** Kills whatever is left, and resolves when it is gone. Output already written stays readable. Never rejects. */
  end(): Promise<void>;
}

export interface Starter {
  /** Rejects if jobs are off, the launcher is unreachable, or `user` may not run here. The caller must `end` it. */
  open(user: string): Promise<Processes>;
  close(): void;
}

/** Its message names the program or the folder, but not the machine. */
export class StartError extends OfframpError {
  constructor(
    readonly fault: "missing-program" | "unusable-program" | "folder" | "resources",
    /** Such as "ENOENT". */
    readonly errno: string,
    message: string,
  ) {
    const code = errno === "ENOENT" ? "NOT_FOUND" : errno === "EACCES" ? "PERMISSION_DENIED" : "INVALID_ARGUMENT";
    super(fault === "resources" ? "RESOURCE_EXHAUSTED" : code, message);
  }
}
