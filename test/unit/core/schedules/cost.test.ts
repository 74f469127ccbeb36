// What programs cost, in bytes and steps. A program can be right and still wasteful.
import { describe, expect, test } from "vitest";
import { algorithmNames, scheduleFor } from "../../../../core/schedules/algorithms.js";
import { layoutOf } from "../../../../core/schedules/layout.js";
import { compile, compileCopy } from "../../../../core/schedules/program.js";
import type { Step } from "../../../../core/schedules/schedule.js";
import { Collective, DataType } from "../../../../common/api.js";
import { nameOf } from "../../../../common/names.js";
import { MAX_RANKS, MAX_STRIPES } from "../../../../common/limits.js";
import { blocks, caseOf, COLLECTIVES, drawCase, LAYOUTS, range } from "./cases.js";
import { check, compiled, loadNatively, problemsOf, programsOf } from "./checker.js";
import { decode, type Decoded, passesOf } from "./decode.js";
import type { Case } from "./model.js";
import { Random } from "./random.js";

const { ALLGATHER, ALLREDUCE, ALLTOALL, BROADCAST, GATHER, REDUCE_SCATTER, SCATTER } = Collective;

const decodedOf = (call: Case) =>
  problemsOf(call).map((problem) => decode(compiled(problem), problem.layout.ranksOf[problem.engine]!));

const stepsOf = (program: Decoded | undefined) => [...passesOf(program!, 0)].flat();
const bytesOf = (steps: Step[], kind: Step["kind"]) =>
  steps.reduce((sum, step) => sum + (step.kind === kind && "bytes" in step ? step.bytes : 0), 0);

describe("a 16 MiB allreduce of f32", () => {
  const bytes = 16 * 2 ** 20;
  const programsOn = (engines: number) =>
    decodedOf(caseOf(blocks(engines), { collective: ALLREDUCE, count: bytes / 4 }));

  test.each([2, 3, 4])("on %i engines copies each byte once each way, and sends the least", (engines) => {
    for (const steps of programsOn(engines).map(stepsOf)) {
      expect([bytesOf(steps, "load"), bytesOf(steps, "store")]).toEqual([bytes, bytes]);
      expect(Math.abs(bytesOf(steps, "send") - (2 * bytes * (engines - 1)) / engines)).toBeLessThan(64);
      expect(steps.filter(({ kind }) => kind === "duplicate" || kind === "widen")).toEqual([]);
    }
  });

  test("on 2 engines uses two slots, and gives credit as soon as each is free", () => {
    const [pass] = passesOf(programsOn(2)[0]!, 0);
    expect(pass!.map(({ kind, slot }) => `${kind} ${slot}`).join(", ")).toBe(
      "receive 0, load 1, send 1, load 1, reduce 0, receive 1, finish 0, send 0, store 0, store 1",
    );
  });
});

describe.each(["eager", "recursive-doubling", "direct", "ring"])("the fabric bytes of %s allreduce", (algorithm) => {
  const fabricBytes = (engineIds: number[], type = DataType.F32) =>
    check(caseOf(engineIds, { collective: ALLREDUCE, algorithm, type, count: 200 }, { chunkBytes: 64 }));

  test("depend on the engines and not the ranks", () => {
    const roundRobin = range(11).map((rank) => rank % 3);
    expect([fabricBytes(blocks(3, 4)), fabricBytes(roundRobin)]).toEqual(range(2).fill(fabricBytes(blocks(3))));
  });

  test("are halved by bf16 between two engines of one rank each, and never more than those of f32", () => {
    expect(fabricBytes(blocks(2), DataType.BF16)).toBe(fabricBytes(blocks(2)) / 2);
    expect(fabricBytes(blocks(3, 4), DataType.BF16)).toBeLessThanOrEqual(fabricBytes(blocks(3)));
  });
});

test("a ring talks to its two neighbours only", () => {
  const [, , third] = decodedOf(caseOf(blocks(12), { collective: ALLREDUCE, count: 2 ** 22 }));
  expect(new Set(stepsOf(third).flatMap((step) => ("peer" in step ? [step.peer] : [])))).toEqual(new Set([1, 3]));
});

test("an alltoall packs the small blocks of all an engine's ranks into one message for each engine", () => {
  const [first] = decodedOf(caseOf(blocks(3, 8), { collective: ALLTOALL, count: 100 }));
  const sends = stepsOf(first).filter((step) => step.kind === "send");
  expect(sends.map(({ peer, bytes }) => [peer, bytes])).toEqual([1, 2].map((peer) => [peer, 8 * 8 * 400]));
});

test.each(["ALLGATHER", "SPLIT"] as const)("an eager %s over round-robin ranks takes a few steps a rank", (name) => {
  const roundRobin = range(1024).map((rank) => rank % 2);
  const { eager, blocks: stages } = decodedOf(caseOf(roundRobin, { collective: Collective[name], count: 2 }))[0]!;
  expect(eager).toBe(true);
  expect(stages.flatMap(({ steps }) => steps).length).toBeLessThan(3 * 1024);
});

test("offsets stay exact beyond 4 GiB", () => {
  const count = 2 ** 32 + 8;
  const [, second] = decodedOf(caseOf(blocks(2), { collective: BROADCAST, type: DataType.U8, count }));
  expect(stepsOf(second).at(-1)).toMatchObject({ kind: "store", offset: 2 ** 32, bytes: 8 });
});

const CHUNKED = COLLECTIVES.flatMap((collective) =>
  algorithmNames(collective)
    .filter((algorithm) => algorithm !== "eager")
    .map((algorithm) => ({ collective, algorithm, name: nameOf(Collective, collective) })),
);

const WIDEST = layoutOf(range(MAX_RANKS));

describe.each(CHUNKED)("the program of $algorithm $name", ({ collective, algorithm }) => {
  test("is no longer for a huge call than for a moderate one, however its chunks fall", () => {
    for (let seed = 1; seed <= 10; seed++) {
      const random = new Random(seed);
      const engineIds = Object.values(LAYOUTS)[seed % 5]!(1 + random.below(9), random);
      const call = drawCase(collective, algorithm, engineIds, ({ row }) => random.below(3 * row), random);
      // A multiple of every chunk and row, so that both calls leave the same ragged ends.
      const unit = 192 * new Set(engineIds).size;
      const lengthsAt = (units: number) => {
        const grown = (count: number) => count && count + units * unit;
        const { count, counts } = call.signature;
        const signature = { ...call.signature, reproducible: false, count: grown(count), counts: counts.map(grown) };
        const programs = programsOf({
          ...call,
          signature,
          stripes: 3,
          traffic: call.traffic?.map((row) => row.map(grown)),
        });
        programs.forEach(loadNatively);
        return programs.map(({ words }) => words.length);
      };
      expect(lengthsAt(2 ** 32), `seed ${seed}`).toEqual(lengthsAt(8));
    }
  });

  test("has a few steps for each rank, at the most ranks and bytes that a call may have", () => {
    const isRooted = collective === GATHER || collective === SCATTER;
    const hasBlocks = isRooted || [ALLGATHER, ALLTOALL, REDUCE_SCATTER].includes(collective);
    const count = Math.floor(Number.MAX_SAFE_INTEGER / (hasBlocks ? MAX_RANKS : 1));
    const signature = { collective, algorithm, type: DataType.U8, count: isRooted ? 0 : count, pairwise: isRooted };
    const [all, own] = [range(MAX_RANKS).fill(count), [count]];
    const [sends, receives] = collective === GATHER ? [own, all] : [all, own];
    const local = new Map([[0, { inPlace: false, sends, receives }]]);
    const program = compiled({ ...caseOf([], signature), engine: 0, layout: WIDEST, stripes: MAX_STRIPES, local });
    loadNatively(program);
    // A step is eight words.
    expect(program.words.length / 8).toBeLessThanOrEqual(15 * MAX_RANKS);
  });
});

test("a copy of any length is two blocks at most, and needs one slot", () => {
  const words = compileCopy({ loads: true, stores: true }, Number.MAX_SAFE_INTEGER, 64, MAX_STRIPES);
  loadNatively({ words, peers: [] });
  const slots = decode({ words, peers: [] }, [0]).blocks.map(({ steps }) => steps.map(({ slot }) => slot));
  expect(slots).toEqual([
    [0, 0],
    [0, 0],
  ]);
});

test("compiling for many ranks yields at intervals", () => {
  const [problem] = problemsOf(caseOf(blocks(32, 8), { collective: ALLTOALL, count: 2 ** 20 + 1 }));
  expect([...compile(problem!, scheduleFor(problem!).schedule)].length).toBeGreaterThan(3);
});
