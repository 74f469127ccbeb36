// Running programs in a lab, and ending them when we are interrupted.
import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { isatty } from "node:tty";
import { printable } from "../../core/platform/text.js";
import { hangupIsIgnored } from "../hangup.js";
import { markOf } from "./folder.js";
import { type LabFile, type LabFileAgent, labVariables } from "./lab-file.js";

const INTERRUPTS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
const GRACE_MS = 5000;

/** As a shell reports it. */
export const statusOf = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

const isOnPath = (program: string): boolean =>
  (process.env.PATH ?? "").split(":").some((folder) => existsSync(join(folder, program)));

/** Says why `program` did not start, and returns a shell's status for that. */
export function reportCannotRun(program: string, error: unknown): number {
  const { code, message } = error as NodeJS.ErrnoException;
  // A folder of PATH that the user may not search also gives EACCES.
  const missing = code === "ENOENT" || (code === "EACCES" && !program.includes("/") && !isOnPath(program));
  console.error(`offramp: cannot run ${printable(program)}: ${missing ? "command not found" : printable(message)}`);
  return missing ? 127 : 126;
}

/**
 * Runs `work` to its end, so that it can clear up, and returns its exit status. Ctrl-C, SIGTERM and SIGHUP abort its
 * signal, with their name as the reason. Under nohup, SIGHUP does not.
 */
export async function interruptibly(work: (signal: AbortSignal) => Promise<number>): Promise<number> {
  const controller = new AbortController();
  const interrupt = (name: NodeJS.Signals): void => {
    if (name !== "SIGHUP" || !hangupIsIgnored()) controller.abort(name);
  };
  // After a hangup nothing can be printed, which must not stop the clearing up.
  process.stderr.on("error", () => {});
  for (const name of INTERRUPTS) process.on(name, interrupt);
  try {
    return await work(controller.signal);
  } catch (error) {
    if (!controller.signal.aborted) throw error;
    return statusOf(controller.signal.reason as NodeJS.Signals);
  } finally {
    for (const name of INTERRUPTS) process.off(name, interrupt);
  }
}

/** Starts `command` as on `machine`. It ends with the lab at the latest. */
export function spawnOn(
  lab: LabFile,
  machine: LabFileAgent,
  command: readonly string[],
  options: SpawnOptions = {},
): ChildProcess {
  const [program, ...args] = [...machine.enter, ...command];
  const env = { ...process.env, ...labVariables(lab, machine), ...markOf(lab.folder), ...options.env };
  return spawn(program!, args, { ...options, env });
}

/** Runs `command` on our terminal, passes an interrupt on to it, and returns its exit status. */
export async function runOn(
  lab: LabFile,
  machine: LabFileAgent,
  command: readonly string[],
  signal: AbortSignal,
): Promise<number> {
  signal.throwIfAborted();
  // Node's children do not inherit an ignored SIGHUP, so under nohup the command gets a session of its own.
  const child = spawnOn(lab, machine, command, { stdio: "inherit", detached: hangupIsIgnored() && !isatty(0) });
  const interrupt = (): void => {
    child.kill(signal.reason as NodeJS.Signals);
    setTimeout(() => child.kill("SIGKILL"), GRACE_MS).unref();
  };
  signal.addEventListener("abort", interrupt);
  try {
    const [status, killer] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
    return status ?? statusOf(killer);
  } catch (error) {
    return reportCannotRun(command[0]!, error);
  } finally {
    signal.removeEventListener("abort", interrupt);
  }
}
