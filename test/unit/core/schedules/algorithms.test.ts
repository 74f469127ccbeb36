// Compiles every algorithm in the table, and runs the programs on symbols: for small groups and for 1,024 ranks, over
// several layouts, counts, windows and stripes, in place and not. Steps finish in seeded random orders, with as few as
// one pass at a time.
//
// A test fails on a deadlock, a lost, doubled or misordered contribution, an unwritten or misplaced output, or an input
// that is overwritten before it is read. The data plane must also accept each program.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { algorithmNames, scheduleFor } from "../../../../core/schedules/algorithms.js";
import { compileCopy } from "../../../../core/schedules/program.js";
import { Collective, DataType } from "../../../../common/api.js";
import { nameOf } from "../../../../common/names.js";
import { OfframpError } from "../../../../common/errors.js";
import { THOROUGH } from "../../../support/thorough.js";
import { blocks, caseOf, COLLECTIVES, COUNTS, drawCase, LAYOUTS, range, thinned } from "./cases.js";
import { check, problemsOf } from "./checker.js";
import type { Case } from "./model.js";
import { Random } from "./random.js";

const { ALLGATHER, ALLTOALL, GATHER, REDUCE_SCATTER, SCATTER } = Collective;
const BY_BLOCKS = [ALLGATHER, ALLTOALL, GATHER, REDUCE_SCATTER, SCATTER];

const SIZES = THOROUGH ? range(33).map((index) => index + 1) : [1, 2, 3, 4, 5, 8, 17];

function applies(call: Case) {
  try {
    scheduleFor(problemsOf(call)[0]!);
    return true;
  } catch (error) {
    if (error instanceof OfframpError && error.message.includes("cannot do this")) return false;
    throw error;
  }
}

/** Checks the call. If the algorithm refuses it, tries again without `reproducible`. Returns whether a check ran. */
function checkIfSupported(call: Case, seed: number) {
  const relaxed = { ...call, signature: { ...call.signature, reproducible: false } };
  const possible = [call, relaxed].find(applies);
  try {
    if (possible) check(possible, seed);
  } catch (cause) {
    throw new Error(`seed ${seed}, call ${JSON.stringify(possible).slice(0, 2000)}`, { cause });
  }
  return possible !== undefined;
}

describe.each(COLLECTIVES.map((collective) => ({ collective, name: nameOf(Collective, collective) })))(
  "$name",
  ({ collective }) => {
    const counts = collective === Collective.SPLIT ? [() => 1] : Object.values(COUNTS);
    const layouts = Object.values(LAYOUTS);

    describe.each(algorithmNames(collective))("%s", (algorithm) => {
      // Small groups run every count on every layout. Larger groups run each count and layout once, in rotating pairs.
      test(`is right for 1 to ${SIZES.at(-1)} ranks`, () => {
        let seed = 0;
        for (const size of SIZES) {
          let proven = 0;
          for (const [row, layoutOf] of layouts.entries()) {
            for (const [column, countOf] of counts.entries()) {
              if (size > 8 && counts.length > 1 && (size + column) % layouts.length !== row) continue;
              const random = new Random(++seed);
              if (checkIfSupported(drawCase(collective, algorithm, layoutOf(size, random), countOf, random), seed))
                proven++;
            }
          }
          // Eager refuses the larger counts, but never "none" or "one".
          expect(proven).toBeGreaterThanOrEqual(algorithm === "eager" ? 2 : counts.length);
        }
      });

      if (algorithm !== "eager")
        test("is right in stripes", () => {
          for (let seed = 1; seed <= 12; seed++) {
            const random = new Random(seed);
            const engineIds = layouts[seed % layouts.length]!(1 + random.below(6), random);
            const call = drawCase(collective, algorithm, engineIds, ({ chunk }) => 26 * chunk + 1, random);
            expect(checkIfSupported({ ...call, stripes: 2 + (seed % 3) }, seed)).toBe(true);
          }
        });

      const isEager = algorithm === "eager";
      const most = isEager ? 256 : 1024;
      // Where every rank has a block for every rank, that is a million blocks. Eager cannot carry so many, and to check
      // them takes seconds, so most layouts leave most blocks empty.
      const large = [
        { layout: "32 engines in blocks", engineIds: blocks(32, 32), keep: 1 },
        { layout: "31 engines, round-robin", engineIds: range(1024).map((rank) => rank % 31), keep: 33 },
        { layout: `${most} engines`, engineIds: blocks(most, 1024 / most), keep: 33 },
      ];
      test.each(THOROUGH ? large : [large[1]!])("is right for 1,024 ranks on $layout", ({ engineIds, keep }) => {
        const seed = new Set(engineIds).size;
        const count = isEager || BY_BLOCKS.includes(collective) ? 1 : 41;
        const call = drawCase(collective, algorithm, engineIds, () => count, new Random(seed));
        expect(checkIfSupported(thinned(call, isEager ? 1023 : keep), seed)).toBe(true);
      });
    });

    test("is right for any layout and tuning with no algorithm forced", () => {
      const engineIds = fc.array(fc.nat(11), { minLength: 1, maxLength: 14, size: "max" });
      const eagerBytes = fc.constantFrom(0, 64, 1000, 32768);
      const property = fc.property(engineIds, fc.nat(70), eagerBytes, fc.nat(), (ids, count, eagerBytes, seed) => {
        const call = drawCase(collective, "", ids, () => count, new Random(seed));
        check({ ...call, tuning: { ...call.tuning, eagerBytes } }, seed);
      });
      fc.assert(property, { seed: 1, numRuns: 100 });
    });
  },
);

// A copy is a broadcast of bytes, to the root's own output or from a root that has it already.
test("a copy is right within an engine and between two, for any length, chunk size and stripes", () => {
  const [lengths, stripeCounts] = [fc.integer({ min: 1, max: 1500 }), fc.integer({ min: 1, max: 5 })];
  const property = fc.property(
    lengths,
    stripeCounts,
    fc.constantFrom(1, 2, 32),
    fc.nat(),
    (count, stripes, window, seed) => {
      const [signature, tuning] = [
        { collective: Collective.BROADCAST, type: DataType.U8, count },
        { chunkBytes: 64, window },
      ];
      const half = (loads: boolean, stores: boolean, peers: number[]) => ({
        words: compileCopy({ loads, stores }, count, 64, stripes),
        peers,
      });
      expect(check({ ...caseOf([0], signature, tuning), stripes }, seed, [half(true, true, [])])).toBe(0);
      const between: Case = { ...caseOf([0, 1], signature, tuning), stripes, aliasing: ["in-place", "apart"] };
      expect(check(between, seed, [half(true, false, [1]), half(false, true, [0])])).toBe(count);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 100, examples: [63, 64, 65, 128, 640].map((count) => [count, 3, 1, 1]) });
});
