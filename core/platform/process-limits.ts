import { readFile, readdir } from "node:fs/promises";
import type { Limit } from "../../proto/api.js";

/** The kernel's limits on this process that an agent can run into. */
export async function processLimits(): Promise<Limit[]> {
  const [table, descriptors] = await Promise.all([readFile("/proc/self/limits", "utf8"), readdir("/proc/self/fd")]);
  const soft = (name: string): number | undefined => {
    const digits = new RegExp(`^Max ${name} +(\\d+)`, "m").exec(table)?.[1];
    return digits === undefined ? undefined : Math.min(Number(digits), Number.MAX_SAFE_INTEGER);
  };
  return [
    { name: "open_files", user: "", used: descriptors.length, limit: soft("open files") },
    { name: "locked_bytes", user: "", used: 0, limit: soft("locked memory") },
  ];
}
