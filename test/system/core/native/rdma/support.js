import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export const MiB = 2 ** 20;
export const range = (length) => Array.from({ length }, (_, index) => index);
export const run = (program, ...args) => execFileSync(program, args, { encoding: "utf8" });

/** Tries `check` until it stops throwing. */
export async function eventually(check, intervalMs = 100) {
  for (const deadline = Date.now() + 120_000; ; await sleep(intervalMs)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** What the kernel says that a process's threads have of a kind of RDMA object: "pd", "qp", "mr" or "cq". */
export const objectsOf = (pid, kind) =>
  JSON.parse(run("rdma", "--json", "resource", "show", kind)).filter((object) =>
    existsSync(`/proc/${pid}/task/${object.pid}`),
  );

/** All TCP goes by loopback here, and Soft-RoCE does not. */
export const bytesOverTcp = () => Number(/^\s*lo: *(\d+)/m.exec(readFileSync("/proc/net/dev", "utf8"))[1]);

const setMemlock = (pid, bytes) => run("prlimit", `--pid=${pid}`, `--memlock=${bytes}:`);

export async function withMemlock(pid, bytes, work) {
  setMemlock(pid, bytes);
  try {
    return await work();
  } finally {
    setMemlock(pid, "unlimited");
  }
}

export const assertSame = (a, b) => assert.ok(Buffer.from(a).equals(b), "the bytes differ");
