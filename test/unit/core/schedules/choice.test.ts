import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { algorithmNames, scheduleFor } from "../../../../core/schedules/algorithms.js";
import { layoutOf } from "../../../../core/schedules/layout.js";
import { Collective, DataType } from "../../../../common/api.js";
import { nameOf } from "../../../../common/names.js";
import type { Signature, Tuning } from "../../../../common/agents/internal.js";
import { blocks, caseOf } from "./cases.js";
import { problemsOf } from "./checker.js";

const { ALLGATHER, ALLREDUCE, ALLTOALL, BARRIER, BROADCAST, REDUCE, SEND, SPLIT } = Collective;
const LARGE = 2 ** 22;

function chosen(engineIds: number[], signature: Partial<Signature>, tuning?: Partial<Tuning>) {
  return scheduleFor(problemsOf(caseOf(engineIds, signature, tuning)).at(-1)!);
}

test("engines are numbered in the order of their lowest ranks", () => {
  expect(layoutOf([9, 2, 9, 0, 2])).toEqual({ engineOf: [0, 1, 0, 2, 1], ranksOf: [[0, 2], [1, 4], [3]] });
});

describe("with no algorithm forced", () => {
  test.each<[string, number[], Partial<Signature>]>([
    ["eager", blocks(2), { collective: ALLREDUCE, count: 4096 }],
    ["eager", blocks(2, 8), { collective: ALLREDUCE, count: 4096 }],
    ["recursive-doubling", blocks(2), { collective: ALLREDUCE, count: 4097 }],
    ["recursive-doubling", blocks(2, 2), { collective: ALLREDUCE, count: 4097, type: DataType.BF16 }],
    ["direct", blocks(2), { collective: ALLREDUCE, count: LARGE }],
    ["direct", blocks(8, 4), { collective: ALLREDUCE, count: LARGE }],
    ["ring", blocks(9), { collective: ALLREDUCE, count: LARGE }],
    ["rank-order", blocks(2, 8), { collective: ALLREDUCE, count: 4096, reproducible: true }],
    ["rank-order", blocks(4), { collective: REDUCE, count: LARGE, reproducible: true }],
    ["tree", blocks(16), { collective: BROADCAST, count: 2 ** 16 }],
    ["chain", blocks(16), { collective: BROADCAST, count: LARGE }],
    ["pairwise", blocks(2), { collective: ALLTOALL, pairwise: true }],
  ])("takes %s (case %#)", (name, engineIds, signature) => expect(chosen(engineIds, signature).algorithm).toBe(name));

  test("a barrier is the agreement round and nothing more", () => {
    expect(chosen(blocks(3), { collective: BARRIER }).schedule).toEqual({ kind: "eager", before: [], after: [] });
  });

  test("a split is eager even when nothing else may be", () => {
    const names = [SPLIT, ALLGATHER].map((collective) =>
      chosen(blocks(3), { collective, count: 2 }, { eagerBytes: 0 }),
    );
    expect(names.map(({ algorithm }) => algorithm)).toEqual(["eager", "direct"]);
  });
});

test.each<[Partial<Signature>, RegExp]>([
  [{ algorithm: "Ring\n" }, /^allreduce has no algorithm "Ring\\u000a";.* one of: recursive-doubling .*direct .*ring /],
  [{ algorithm: "eager" }, /"eager" cannot do this allreduce: its 33554432 bytes .* 32768;.* one of: recursive/],
  [{ algorithm: "ring", reproducible: true }, /"ring" cannot .* rank order.* one of: rank-order \([^,]*$/],
  [{ collective: ALLTOALL, algorithm: "eager", pairwise: true }, /blocks of one size;.* one of: pairwise/],
  [{ collective: SEND }, /^send is not a collective with algorithms$/],
])("forcing %j is refused with the cause and the remedy", (signature, message) => {
  expect(() => chosen(blocks(2), { collective: ALLREDUCE, count: LARGE, ...signature })).toThrow(
    expect.objectContaining({ code: "INVALID_ARGUMENT", message: expect.stringMatching(message) }),
  );
});

test("the docs list each collective's algorithms, in order", () => {
  const page = readFileSync(new URL("../../../../docs/contributors/algorithms.md", import.meta.url), "utf8");
  const rows = [...page.matchAll(/^\| ([a-z, -]+?) +\| (`.*`) +\|$/gm)].flatMap(([, collectives, names]) =>
    collectives!.split(", ").map((collective) => [collective, names!.replaceAll("`", "").split(", ")]),
  );
  const table = Object.values(Collective)
    .filter((collective) => typeof collective === "number")
    .map((collective) => [nameOf(Collective, collective), algorithmNames(collective)] as const)
    .filter(([, names]) => names.length > 0);
  expect(Object.fromEntries(rows)).toEqual(Object.fromEntries(table));
});
