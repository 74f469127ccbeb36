// The built command, run as a user would run it.
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { CLI } from "../../cli/lab/agent.js";

export function offramp(args: string[], { cwd, env }: { cwd?: string; env?: NodeJS.ProcessEnv } = {}) {
  const options = { cwd, env: { ...process.env, ...env }, encoding: "utf8", timeout: 60_000 } as const;
  const { status, stdout, stderr } = spawnSync(process.execPath, [CLI, ...args], options);
  return { status, stdout, stderr };
}

/** A folder that goes when the enclosing `describe` or file ends. */
export function useFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "offramp-test-"));
  afterAll(() => rmSync(folder, { recursive: true }));
  return folder;
}
