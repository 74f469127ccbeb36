// The bounds on connections and buffers that docs/contributors/algorithms.md states.
import { expect, test } from "vitest";
import { STRIPES, TUNING, countAll } from "../../../bench/scale.js";

const counts = countAll();

test.each(counts)("$name on $nodes nodes stays within its connections and buffers", (counted) => {
  const { algorithm, nodes, atRest, connections, buffers } = counted;
  expect(atRest).toBeLessThan(2 * Math.log2(nodes));
  const meetsAll = algorithm === "pairwise" || algorithm === "rank-order";
  const perStripe = algorithm === "tree" ? Math.log2(nodes) : 2;
  expect(connections).toBeLessThanOrEqual(meetsAll ? Math.max(256, nodes - 1) : atRest + (STRIPES - 1) * perStripe);
  expect(buffers).toBeLessThanOrEqual(STRIPES * TUNING.window * 3 * TUNING.chunkBytes);
});
