import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { system } from "../../core/native/system.js";
import { OfframpError } from "../../common/errors.js";

const TIMEOUT_SECONDS = 30;

/** Runs `work` while no other enrolment writes to `folder`. The kernel releases the lock if the process dies. */
export async function whileLocked<Result>(folder: string, work: () => Result | Promise<Result>): Promise<Result> {
  // The lock file is private, because anyone who can open a file can lock it.
  const fd = openSync(join(folder, ".lock"), "a", 0o600);
  try {
    const deadline = performance.now() + 1000 * TIMEOUT_SECONDS;
    while (!system().tryLock(fd)) {
      if (performance.now() > deadline)
        throw new OfframpError("UNAVAILABLE", `another \`offramp enroll\` is still using ${folder}; try again later`);
      await sleep(50);
    }
    return await work();
  } finally {
    closeSync(fd);
  }
}
