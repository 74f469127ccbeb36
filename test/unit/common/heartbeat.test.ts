import { beforeEach, expect, test, vi } from "vitest";
import { HEARTBEAT_MS, Heartbeat } from "../../../common/grpc/heartbeat.js";

const SILENCE_MS = 6000;

beforeEach(() => {
  vi.useFakeTimers();
  return () => vi.useRealTimers();
});

test("silence is reported once, when it has lasted the whole limit", () => {
  const [beat, silent] = [vi.fn(), vi.fn()];
  const heartbeat = new Heartbeat(6, beat, silent);
  vi.advanceTimersByTime(SILENCE_MS);
  heartbeat.heard();
  vi.advanceTimersByTime(SILENCE_MS);
  expect(silent).not.toHaveBeenCalled();
  vi.advanceTimersByTime(10 * SILENCE_MS);
  expect(silent).toHaveBeenCalledExactlyOnceWith("has been silent for 6 s");
  expect(beat).toHaveBeenCalledTimes((2 * SILENCE_MS) / HEARTBEAT_MS);
});

test("a clock that jumps, as a DPU's does after boot, is not silence", () => {
  const silent = vi.fn();
  new Heartbeat(6, () => {}, silent);
  vi.setSystemTime(Date.now() + 1e9);
  vi.advanceTimersByTime(HEARTBEAT_MS);
  expect(silent).not.toHaveBeenCalled();
});
