// kill -9, which keeps the page cache. test/system/agent-dpu/pool/disk.test.ts takes that away too.
import { join } from "node:path";
import { expect, test } from "vitest";
import { KILLS, allowed, crashRepeatedly } from "./crashes.js";
import { contentOf, newFolder } from "./support.js";

test("the crash checker rejects a torn put, a lost segment and foreign bytes", () => {
  const [old, next, other] = [1, 2, 3].map((version) => contentOf(version, 64));
  const torn = Buffer.concat([next.subarray(0, 32), old.subarray(32)]);
  const accepted = (action: "put" | "write") =>
    [old, next, torn, other, undefined].map((found) => allowed(old, { action, version: 2, length: 64 }, found));
  expect(accepted("put")).toEqual([true, true, false, false, false]);
  expect(accepted("write")).toEqual([true, true, true, false, false]);
  expect(allowed(old, undefined, next)).toBe(false);
});

test(
  `over ${KILLS} kills of a busy pool, it always opens, and has all that was flushed`,
  { timeout: 60_000 + KILLS * 5000 },
  async () => {
    const counts = await crashRepeatedly(join(newFolder(), "pool"));
    console.log(JSON.stringify(counts));
    expect(counts.stepsDone).toBeGreaterThan(0);
    expect(counts.unflushedLost).toBe(0);
  },
);
