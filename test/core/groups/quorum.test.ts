import fc from "fast-check";
import { expect, test } from "vitest";
import { Departures, hasQuorum } from "../../../core/groups/quorum.js";
import { Rendezvous } from "../../../core/groups/rendezvous.js";
import { Enlistment } from "../../../proto/internal.js";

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

test("the departures of the last 4,096 groups are kept", () => {
  const departures = new Departures();
  for (let group = 0; group <= 4096; group++) departures.add(`${group}`, 3);
  departures.add("1", 5);
  expect([departures.of("0"), departures.of("1")]).toEqual([[], [3, 5]]);
});

test("a majority is refused if a group that its last attempt may have formed could go on without it", async () => {
  const agents = ["a", "b", "c"].map((bootId) => ({ bootId }));
  const table = { id: "old", agents, seats: agents.map((_, home) => ({ home, engine: home })) };
  /** Ranks 1 and 2 of 3 shrink, while rank 0's agent is silent. */
  function shrink(unconfirmedOfRank1: number[]) {
    const rendezvous = new Rendezvous({ roster: async () => undefined, silenceSeconds: 6 } as any);
    const enlist = (rank: number) =>
      new Promise((resolve) => {
        const parent = {
          table,
          candidates: [0, 1, 2],
          shrink: true,
          unconfirmed: rank === 1 ? unconfirmedOfRank1 : [],
        };
        const terms = {
          rank,
          size: 3,
          home: agents[rank],
          engine: agents[rank],
          tuning: {},
          timeoutMs: 60_000,
          parent,
        };
        const visit = rendezvous.enlist(Enlistment.fromPartial(terms), {
          send: ({ body }) => body?.$case === "seating" && setImmediate(() => visit.ready()),
          close: (error) => resolve(error?.ranks ?? "formed"),
        });
      });
    return Promise.all([1, 2].map(enlist));
  }
  const outcomes = await Promise.all([[], [0, 1, 2], [0, 1]].map(shrink));
  expect(outcomes).toEqual([
    ["formed", "formed"],
    ["formed", "formed"],
    [[0], [0]],
  ]);
});
