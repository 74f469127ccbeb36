import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { ringRounds } from "../../../../cli/ping/hops.js";
import { fanOut } from "../../../../cli/status/targets.js";
import { range } from "../../../support/cluster.js";

test("the ring has one hop for each link, and nobody is in two at once", () => {
  for (const count of range(12)) {
    const rounds = ringRounds(count);
    const links = rounds.flat().map((pair) => [...pair].sort().join());
    expect(new Set(links).size).toBe(links.length);
    expect(links).toHaveLength([0, 0, 1][count] ?? count);
    expect(new Set(rounds.flat(2)).size).toBe(count > 1 ? count : 0);
    for (const round of rounds) expect(new Set(round.flat()).size).toBe(2 * round.length);
  }
});

test("the fan-out is bounded, and keeps the order", async () => {
  let [running, most] = [0, 0];
  const results = await fanOut(range(500), async (item) => {
    most = Math.max(most, ++running);
    await sleep(item % 3);
    running--;
    return item;
  });
  expect({ results, most }).toEqual({ results: range(500), most: 128 });
});
