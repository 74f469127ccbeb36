import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { CLI } from "../../../../cli/lab/agent.js";

/** Starts the command in a lab. */
export function startSelftest(lab, args: string) {
  const out = join(lab.folder, `${randomUUID()}.json`);
  const child = spawn(process.execPath, [CLI, "selftest", "--out", out, ...args.split(" ")], { env: lab.env });
  const done = Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]).then(
    ([stdout, stderr, [status]]) => {
      const written = existsSync(out) ? readFileSync(out, "utf8") : "";
      return { status, stdout, stderr, written, report: written && JSON.parse(written) };
    },
  );
  return { child, done };
}

/** The processes that an agent has started for a selftest. */
export function ranksOf({ socket }: { socket: string }): number[] {
  const isRank = (pid: string) => {
    try {
      const command = readFileSync(`/proc/${pid}/cmdline`, "utf8");
      return command.includes("selftest/rank.js") && command.includes(socket);
    } catch {
      return false;
    }
  };
  return readdirSync("/proc").filter(isRank).map(Number);
}
