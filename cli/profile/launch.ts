// Runs the user's command as a shell would, with its terminal, its signals and its exit status.
import { isUtf8 } from "node:buffer";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { isatty } from "node:tty";
import { hangupIsIgnored } from "../hangup.js";
import { statusOf } from "../lab/run.js";

const SIGNALS = ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"] as const;

/**
 * In the foreground, the command gets the keyboard's signals itself. A second Ctrl-C would make mpirun stop at once.
 */
function isInForeground(): boolean {
  const stat = readFileSync("/proc/self/stat", "latin1");
  const [, , group, , , foreground] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return group === foreground;
}

/**
 * Node can spawn only with UTF-8 arguments, so other bytes go through bash. `command` is the end of our command line.
 */
function withExactBytes(command: string[]): string[] {
  const given = readFileSync("/proc/self/cmdline", "latin1")
    .split("\0")
    .slice(-command.length - 1, -1);
  const words = given.map((word) => Buffer.from(word, "latin1"));
  if (words.every((word) => isUtf8(word))) return command;
  const quote = (word: Buffer, index: number): string =>
    isUtf8(word) ? `"\${${index + 1}}"` : `$'${word.toString("hex").replace(/../g, "\\x$&")}'`;
  return ["bash", "--norc", "-pc", `exec -- ${words.map(quote).join(" ")}`, "offramp", ...command];
}

/** Returns its exit status, or throws if it cannot start. It has no deadline, as the job is the user's. */
export async function launch(command: string[], env: NodeJS.ProcessEnv): Promise<number> {
  const [program, ...args] = withExactBytes(command);
  let child: ChildProcess;
  const pass = (signal: NodeJS.Signals): void => {
    const isFromKeyboard = (signal === "SIGINT" || signal === "SIGQUIT") && isInForeground();
    if (!isFromKeyboard && !(signal === "SIGHUP" && hangupIsIgnored())) child.kill(signal);
  };
  // Listen first, or a signal could end this process and leave the command running.
  for (const signal of SIGNALS) process.on(signal, pass);
  try {
    // Node's children do not inherit an ignored SIGHUP. A new session keeps the hangup from them instead.
    child = spawn(program!, args, { env, stdio: "inherit", detached: hangupIsIgnored() && !isatty(0) });
    const [status, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
    return status ?? statusOf(signal);
  } finally {
    for (const signal of SIGNALS) process.off(signal, pass);
  }
}
