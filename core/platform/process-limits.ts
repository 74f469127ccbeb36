import { readFileSync } from "node:fs";
import { readdir } from "node:fs/promises";
import type { Limit } from "../../common/api.js";

/** The soft limit with this name in /proc/self/limits. Undefined means unlimited. */
function softLimit(name: string): number | undefined {
  const digits = new RegExp(`^Max ${name} +(\\d+)`, "m").exec(readFileSync("/proc/self/limits", "utf8"))?.[1];
  return digits === undefined ? undefined : Math.min(Number(digits), Number.MAX_SAFE_INTEGER);
}

/** The kernel's limits on this process that an agent can run into. */
export async function processLimits(): Promise<Limit[]> {
  const descriptors = await readdir("/proc/self/fd");
  return [
    { name: "open_files", user: "", used: descriptors.length, limit: softLimit("open files") },
    { name: "locked_bytes", user: "", used: 0, limit: softLimit("locked memory") },
  ];
}
