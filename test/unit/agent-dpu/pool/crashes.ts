// Repeatedly kills a process that is using a pool. Three users put, write, flush and remove segments, and a fourth
// writes without flushing. After each kill the pool must open, and hold what was flushed or what the interrupted step
// allows. KILLS sets the number of kills (default 6), and KILL_SEED chooses other steps.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { Random } from "../../core/schedules/random.js";
import { range } from "../../../support/cluster.js";
import { BLOCK, contentOf, get, settingsFor, withOpen } from "./support.js";

export const KILLS = Number(process.env.KILLS ?? 6);
export const KILL_SEED = Number(process.env.KILL_SEED ?? 1);

/** Each user has one segment, and runs one step at a time. The last user writes and never flushes. */
const USERS = ["ann", "bob", "cy", "idle"];
const STEPS = 40;
/** Periodically the pool is deleted, so that its creation is interrupted too. */
const FRESH_EVERY = 10;

export interface Step {
  action: "put" | "write" | "hold" | "remove";
  version: number;
  length: number;
}

const same = (a?: Buffer, b?: Buffer) => (a && b ? a.equals(b) : a === b);
export const resultOf = ({ action, version, length }: Step) =>
  action === "remove" ? undefined : contentOf(version, length);

/** Whether a segment that was `old` may be `found` after a crash, in the middle of `step` if there is one. */
export function allowed(old: Buffer | undefined, step: Step | undefined, found: Buffer | undefined): boolean {
  if (same(found, old)) return true;
  if (!step) return false;
  const next = resultOf(step);
  if (step.action === "put" || step.action === "remove") return same(found, next);
  return found?.length === step.length && found.every((byte, at) => byte === next![at] || byte === (old?.[at] ?? 0));
}

/** `afterKill` may do more harm. Returns counts of what happened. */
export async function crashRepeatedly(path: string, afterKill = () => {}) {
  const settings = settingsFor(path, { regionBytes: 8 * BLOCK, limitBytes: 48 * BLOCK });
  const flushed = new Map<string, Buffer | undefined>();
  const counts = { kills: KILLS, whileOpening: 0, stepsDone: 0, stepsCut: 0, unflushedKept: 0, unflushedLost: 0 };
  let version = 0;
  for (const kill of range(KILLS)) {
    const random = new Random(1000 * KILL_SEED + kill);
    const fresh = kill % FRESH_EVERY === 0;
    if (fresh) {
      rmSync(path, { recursive: true, force: true });
      // Without this sync, a power cut would bring the deleted pool back.
      const parent = await open(dirname(path));
      await parent.sync().finally(() => parent.close());
      flushed.clear();
    }
    const stepOf = (user: string): Step => ({
      action: user === "idle" ? "hold" : random.pick(["put", "put", "write", "write", "remove"] as const),
      version: ++version,
      length: 1 + random.below(6 * BLOCK),
    });
    const plans = Object.fromEntries(USERS.map((user) => [user, range(STEPS).map(() => stepOf(user))]));
    const writer = fileURLToPath(new URL("writer.js", import.meta.url));
    const child = spawn(process.execPath, [writer, JSON.stringify({ settings, plans })], {
      stdio: ["ignore", "pipe", "inherit"],
    });
    const exited = once(child, "exit");

    // The kill is timed by lines of output, so that it lands at the same places on a slow machine.
    let linesLeft = fresh || random.below(10) === 0 ? 0 : random.below(60);
    const pending = new Map<string, Step & { written?: true }>();
    let opened = false;
    for await (const line of createInterface(child.stdout)) {
      if (linesLeft-- === 0) setTimeout(() => child.kill("SIGKILL"), random.below(20));
      const [event, user, step] = JSON.parse(line);
      if (event === "opened") opened = true;
      if (event === "begin") pending.set(user, step);
      if (event === "written") pending.get(user)!.written = true;
      if (event !== "done") continue;
      flushed.set(user, resultOf(pending.get(user)!));
      pending.delete(user);
      counts.stepsDone++;
    }
    expect(await exited).toEqual([null, "SIGKILL"]);
    counts.whileOpening += Number(!opened);
    counts.stepsCut += pending.size - Number(pending.has("idle"));
    afterKill();

    await withOpen(settings, async (pool) => {
      const listed = pool.list();
      for (const user of USERS) {
        const found = listed.some((segment) => segment.user === user) ? get(pool, "a", user) : undefined;
        const step = pending.get(user);
        const where = `KILL_SEED=${KILL_SEED}, kill ${kill}: ${user}'s segment, during ${JSON.stringify(step)}`;
        expect(allowed(flushed.get(user), step, found), where).toBe(true);
        if (step?.written) counts[same(found, resultOf(step)) ? "unflushedKept" : "unflushedLost"]++;
        flushed.set(user, found);
      }
      const blocks = listed.reduce((sum, { length }) => sum + Math.ceil(length / BLOCK), 0);
      expect(pool.status().usedBytes).toBe(blocks * BLOCK);
    });
  }
  return counts;
}
