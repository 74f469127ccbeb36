// Repeated calls go through the host agent's relay, which must never show.
import fc from "fast-check";
import { expect, test } from "vitest";
import { crash, eventually, expectAll, hostsOf, recordOf } from "../../failures/support.js";
import { failureOf, joinAll, uniqueName, useLab } from "../../support/cluster.js";

const lab = useLab();
/** On both sides of what travels in a frame. */
const COUNTS = [1, 8192, 8193, 70_000];

/** Ranks that have repeated a sum on each array often enough for it to be relayed. */
async function repeating(size: number, counts = [9000]) {
  const name = uniqueName();
  const joined = (await joinAll(lab(), size, { name })).map(async (rank) => {
    const arrays = await Promise.all(counts.map((count) => rank.client.allocate(Int32Array, count)));
    for (const array of arrays) for (let again = 0; again < 6; again++) await rank.group.allreduce(array);
    return { ...rank, arrays };
  });
  return { name, ranks: await Promise.all(joined) };
}

test("any mix of repeated calls, other calls and looks at the record gives the right sums and numbers", async () => {
  const { name, ranks } = await repeating(3, COUNTS);
  let calls = 6 * COUNTS.length;
  const arrays = fc.uniqueArray(fc.nat(COUNTS.length - 1), { minLength: 1, maxLength: 2 });
  const step = fc.oneof({ arbitrary: arrays, weight: 8 }, fc.constantFrom("barrier" as const, "look" as const));
  for (const [value, what] of fc.sample(step, { seed: 6, numRuns: 300 }).entries()) {
    if (what === "look") {
      const record = await recordOf(hostsOf(lab()), name);
      const last = record.ranks.map(({ pending, recent }) => [
        pending.length,
        Math.max(...recent.map(({ sequence }) => sequence)),
      ]);
      expect(last).toEqual(Array(3).fill([0, calls - 1]));
      continue;
    }
    calls += what === "barrier" ? 1 : what.length;
    const sums = ranks.map(({ group, arrays, rank }) => {
      if (what === "barrier") return group.barrier();
      const sum = async (array: Int32Array) => {
        await group.allreduce(array.fill(value + rank));
        expect(new Set(array)).toEqual(new Set([3 * value + 3]));
      };
      return Promise.all(what.map((index) => sum(arrays[index])));
    });
    await Promise.all(sums);
  }
});

test("a relayed call is seen waiting, and then finishes", async () => {
  const { name, ranks } = await repeating(2);
  const first = ranks[0].group.allreduce(ranks[0].arrays[0].fill(1));
  await eventually(async () => {
    const record = await recordOf(hostsOf(lab()), name);
    expect(record).toMatchObject({ awaitedRanks: [1], ranks: [{ pending: [{ sequence: 6 }] }, { pending: [] }] });
  });
  await Promise.all([first, ranks[1].group.allreduce(ranks[1].arrays[0].fill(2))]);
  expect(ranks[0].arrays[0].at(-1)).toBe(3);
});

test("a mismatch fails a relayed call, and the next is right", async () => {
  const [zero, one] = (await repeating(2)).ranks;
  const calls = [zero.group.allreduce(zero.arrays[0]), one.group.barrier()];
  await expectAll(calls.map(failureOf), { code: "MISMATCH" });
  await Promise.all([zero, one].map(({ group, arrays }) => group.allreduce(arrays[0].fill(4))));
  expect(zero.arrays[0][0]).toBe(8);
});

test("a rank that closes is lost from the call after its last relayed one", async () => {
  const [zero, one] = (await repeating(2)).ranks;
  const waiting = failureOf(zero.group.allreduce(zero.arrays[0]));
  await one.client.close();
  expect(await waiting).toMatchObject({ code: "PEER_LOST", ranks: [1], message: expect.stringContaining("call 6") });
});

test("a relayed call fails when its DPU dies", async () => {
  const [zero] = (await repeating(2)).ranks;
  const waiting = failureOf(zero.group.allreduce(zero.arrays[0]));
  await crash(lab().nodes[0].dpus[0]);
  expect(await waiting).toMatchObject({ code: "PEER_LOST", ranks: [0] });
});
