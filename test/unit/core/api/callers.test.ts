import { spawnSync } from "node:child_process";
import { setImmediate as turn } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { watchExit } from "../../../../core/api/server/callers.js";

test("a caller that has exited before it is watched is still reported, unless the watch is stopped", async () => {
  const { pid } = spawnSync("true");
  const [watched, stopped] = [vi.fn(), vi.fn()];
  watchExit(pid, watched);
  watchExit(pid, stopped)();
  await turn();
  expect([watched.mock.calls.length, stopped.mock.calls.length]).toEqual([1, 0]);
});
