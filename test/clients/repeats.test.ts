// A call that comes round again is planned behind the caller's back, which must never show.
import { expect, test } from "vitest";
import { failureOf, joinAll, range, useLab } from "../support/cluster.js";

const lab = useLab();

test.each([4, 50_000])("repeated calls of %i elements follow the data and the options of each", async (count) => {
  const results = (await joinAll(lab(), 2)).map(async ({ client, group, rank }) => {
    const [buffer, first, second] = await Promise.all(range(3).map(() => client.allocate(Int32Array, count)));
    // One object, changed between calls and during them.
    const options: any = {};
    const seen: number[] = [];
    for (const [op, into] of [
      ["sum", first],
      ["max", first],
      ["max", second],
      ["max", undefined],
    ] as const) {
      for (const step of range(6)) {
        buffer.fill(step + 10 * rank);
        const call = group.allreduce(buffer, Object.assign(options, { op, into }));
        options.op = "min";
        await call;
        seen.push((into ?? buffer).at(-1)!);
      }
    }
    return seen;
  });
  const expected = [...range(6).map((step) => 2 * step + 10), ...range(18).map((step) => (step % 6) + 10)];
  expect(await Promise.all(results)).toEqual([expected, expected]);
});

test("their arrays can be freed between calls, and not during one", async () => {
  const ranks = await joinAll(lab(), 2);
  const arrays = await Promise.all(ranks.map(({ client }) => client.allocate(Float32Array, 20_000)));
  for (let step = 0; step < 6; step++) await Promise.all(ranks.map(({ group, rank }) => group.allreduce(arrays[rank])));

  const pending = ranks[0].group.allreduce(arrays[0]);
  expect((await failureOf(ranks[0].client.free(arrays[0]))).code).toBe("FAILED_PRECONDITION");
  await Promise.all([pending, ranks[1].group.allreduce(arrays[1])]);
  await Promise.all(ranks.map(({ client, rank }) => client.free(arrays[rank])));
  const late = await Promise.all(ranks.map(({ group, rank }) => failureOf(group.allreduce(arrays[rank]))));
  expect(late.map(({ code }) => code)).toEqual(["INVALID_ARGUMENT", "INVALID_ARGUMENT"]);
});

test("more arrays than are remembered stay right", async () => {
  const [{ client, group }] = await joinAll(lab(), 1);
  const [all, into] = await Promise.all([client.allocate(Int32Array, 300), client.allocate(Int32Array, 1)]);
  all.set(range(300));
  for (const index of range(300)) {
    const one = all.subarray(index, index + 1);
    for (let again = 0; again < 4; again++) await group.allreduce(one, { into: into.fill(-1) });
    expect(into[0]).toBe(index);
  }
  await client.free(into);
  expect(into.length).toBe(0);
});

test("options that are a class's getters hold on every call", async () => {
  class Options {
    get op() {
      return "max" as const;
    }
  }
  const results = (await joinAll(lab(), 2)).map(async ({ client, group, rank }) => {
    const [array, options] = [await client.allocate(Int32Array, 1), new Options()];
    const seen: number[] = [];
    while (seen.length < 6) seen.push(await group.allreduce(array.fill(3 + rank), options).then(() => array[0]));
    return seen;
  });
  expect((await Promise.all(results)).flat()).toEqual(Array(12).fill(4));
});
