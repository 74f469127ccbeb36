import fc from "fast-check";
import { expect, test } from "vitest";
import { hasQuorum } from "../../../../core/groups/shrink/quorum.js";

test.each([
  [[1, 2], [0, 1, 2], true],
  [[0], [0, 1, 2], false],
  [[0, 3], [0, 1, 2, 3], true],
  [[1, 2], [0, 1, 2, 3], false],
  [[1], [1, 2], true],
  [[0, 2], [1, 2], false],
])("ranks %j of %j have a quorum: %s", (present, voters, expected) => {
  expect(hasQuorum(new Set(present), voters)).toBe(expected);
});

test("two sides never both have a quorum, whichever departures each knows of", () => {
  const fates = fc.constantFrom("a", "b", "unreachable", "known to a", "known to b", "known to a, known to b");
  const property = fc.property(fc.array(fates, { minLength: 1, maxLength: 7 }), (ranks) => {
    const where = (test: (fate: string) => boolean) => ranks.flatMap((fate, rank) => (test(fate) ? [rank] : []));
    const goesOn = (side: string) =>
      hasQuorum(
        new Set(where((fate) => fate === side)),
        where((fate) => !fate.includes(`known to ${side}`)),
      );
    expect(goesOn("a") && goesOn("b")).toBe(false);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
