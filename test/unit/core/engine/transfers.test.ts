import { expect, onTestFinished, test } from "vitest";
import { GONE, Memory } from "../../../../core/engine/memory.js";
import { Transfers } from "../../../../core/engine/transfers.js";
import { MAX_HOLDERS } from "../../../../core/plane/share.js";
import { layoutOf } from "../../../../core/schedules/layout.js";
import { range } from "../../../support/cluster.js";
import { newPlane } from "../links/support.js";

test("a peer's pulls are bounded, and this engine's own waiting ones do not count against it", () => {
  const tuning = { chunkBytes: 64, window: 1 };
  const peers: any = {
    ...{ plane: newPlane(1, 8 * 64), layout: layoutOf([0, 1]), self: 0, count: 2 },
    ...{ tuning, pace: { ...tuning, stripes: 1 }, send() {} },
    flowWith: (_: number, flow: number) => ({ peer: "other", owner: 0, key: 0, flow }),
  };
  const word = () => new Memory(new Uint8Array(8));
  const transfers = new Transfers(peers, { find: word, failed() {} });
  onTestFinished(() => transfers.end(GONE));
  const MANY = 5 * MAX_HOLDERS;
  for (const lane of range(MANY)) transfers.run(`${lane}`, [{ from: { rank: 1, offset: 0 }, into: word() }], () => {});
  const pull = (at: number) => transfers.onPull(1, { id: 2 * at + 1, rank: 0, offset: 0, length: 8 });
  range(MAX_HOLDERS).forEach(pull);
  expect(() => range(MANY).slice(MAX_HOLDERS).forEach(pull)).toThrow("a frame held a bad pull");
});
