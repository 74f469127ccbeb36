import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { OfframpError } from "../../common/errors.js";

function allowedCores(): number[] {
  const list = /^Cpus_allowed_list:\s*(\S+)/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1] ?? "0";
  return list.split(",").flatMap((range) => {
    const [first = 0, last = first] = range.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, index) => first + index);
  });
}

/** Why hosts and DPUs cannot have cores of their own here; undefined if they can. */
export function pinningObstacle(): string | undefined {
  if (allowedCores().length < 2) return "this process may use only one core";
  if (spawnSync("taskset", ["--version"], { timeout: 10_000 }).status !== 0) return "taskset (util-linux) is missing";
  return undefined;
}

/** The first half of the cores that this process may use is for hosts, and the second for DPUs. */
export function splitCores(): { host: number[]; dpu: number[] } {
  const obstacle = pinningObstacle();
  if (obstacle) throw new OfframpError("FAILED_PRECONDITION", `cannot pin: ${obstacle}. Run without --pin.`);
  const cores = allowedCores();
  const half = Math.ceil(cores.length / 2);
  return { host: cores.slice(0, half), dpu: cores.slice(half) };
}

/** Put before a command, these words keep it on `cores`. */
export const onCores = (cores: readonly number[]): string[] => ["taskset", "--cpu-list", cores.join(",")];
