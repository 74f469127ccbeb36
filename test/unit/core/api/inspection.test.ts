import { expect, test } from "vitest";
import { inspector } from "../../../../core/api/services/inspection.js";

test("a caller that asks over and over gets fresh readings, and only a few a second", async () => {
  let readings = 0;
  const { inspect } = inspector({
    inspect: async () => (readings++, { dpus: [], notices: [] }),
    drain: async () => {},
  });
  const start = performance.now();
  await Promise.all([inspect(), inspect()]);
  expect(readings).toBe(1);
  await inspect();
  expect(readings).toBe(2);
  expect(performance.now() - start).toBeGreaterThan(400);
});
