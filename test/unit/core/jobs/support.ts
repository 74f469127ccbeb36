import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { expect, onTestFinished, vi } from "vitest";
import { CLI } from "../../../../cli/lab/agent.js";
import type { Lab } from "../../../../cli/lab/lab.js";

export const until = (check: () => unknown, timeout = 30_000) => vi.waitFor(check, { timeout, interval: 25 });

/** The command line in a lab, under way. It ends with the test at the latest. */
export function start(lab: Lab, args: string[], env: NodeJS.ProcessEnv = {}) {
  const child = spawn(process.execPath, [CLI, ...args], { env: { ...lab.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const seen = { stdout: "", stderr: "" };
  child.stdin.on("error", () => {});
  for (const name of ["stdout", "stderr"] as const)
    child[name].setEncoding("latin1").on("data", (text) => (seen[name] += text));
  const lines = () => seen.stdout.split("\n").slice(0, -1).sort();
  const ended = once(child, "close").then(([status]) => ({ status, ...seen, lines: lines() }));
  return { child, ended, lines, untilLines: (count: number) => until(() => expect(lines()).toHaveLength(count)) };
}

export const cli = (lab: Lab, args: string[], env?: NodeJS.ProcessEnv) => start(lab, args, env).ended;

/** Flags as one string, and a script for bash. */
export const bash = (flags: string, script: string) => [...flags.split(" ").filter(Boolean), "bash", "-c", script];

/** For bash: `pmi LINE` sends a PMI-1 request, and leaves the reply in $reply. */
export const PMI = `pmi() { printf '%s\\n' "$@" >&3; read -r reply <&3; }; pmi "cmd=init pmi_version=1 pmi_subversion=1";`;

/** A `sleep` that can be told from all others, and how many of it there are. It ends by itself in two minutes. */
export function sleeper() {
  const time = `120.${randomInt(1e9)}`;
  const isOurs = (pid: string) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "latin1") === `sleep\0${time}\0`;
    } catch {
      return false;
    }
  };
  const count = () => readdirSync("/proc").filter((name) => /^\d+$/.test(name) && isOurs(name)).length;
  return { time, sleep: `sleep ${time}`, count, untilThereAre: (n: number) => until(() => expect(count()).toBe(n)) };
}
