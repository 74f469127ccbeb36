import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { Countdown } from "../../../../core/platform/countdown.js";

test("it expires once, and starts again whenever it is paused", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [expired, paused] = [vi.fn(), vi.fn(() => false)];
  new Countdown(3, expired, paused);
  vi.advanceTimersByTime(2000);
  paused.mockReturnValueOnce(true);
  vi.advanceTimersByTime(3000);
  expect(expired).not.toHaveBeenCalled();
  vi.advanceTimersByTime(10_000);
  expect(expired).toHaveBeenCalledOnce();
});

test("a stall of this process does not use it up", async () => {
  const expired = vi.fn();
  const countdown = new Countdown(2, expired);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
  await sleep(10);
  countdown.stop();
  expect(expired).not.toHaveBeenCalled();
});
