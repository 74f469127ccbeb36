// Tests the checker itself, on programs that are each wrong in one way.
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { scheduleFor } from "../../../../core/schedules/algorithms.js";
import type { Program } from "../../../../core/schedules/program.js";
import type { Pass, Schedule, Step } from "../../../../core/schedules/schedule.js";
import { Collective, DataType, ReduceOp } from "../../../../common/api.js";
import { blocks, caseOf, range } from "./cases.js";
import { check, loadNatively, problemsOf, programsOf } from "./checker.js";
import { KINDS } from "./decode.js";
import type { Case } from "./model.js";

const { ALLREDUCE, ALLTOALL } = Collective;
const SEEDS = range(20);

/** A pass at each place, from 0. */
const chunked = (passes: Pass[], stripes = 1): Schedule => ({
  kind: "chunked",
  stripes,
  passes: passes.map((pass, place) => ({ place, repeats: 1, at: () => pass })),
});

function passesOf(schedule: Schedule) {
  if (schedule.kind !== "chunked") throw new Error("expected a chunked schedule");
  return [...schedule.passes].flatMap(({ repeats, at }) => range(repeats).map(at));
}

/** Throws the first complaint that is not `excused`. */
const checkAll = (call: Case, programs: Program[]) => (excused?: string) => {
  for (const seed of SEEDS) {
    try {
      check(call, seed, programs);
    } catch (error) {
      if (!excused || !(error as Error).message.includes(excused)) throw error;
    }
  }
};

test("the checker numbers the kinds of step as the data plane does", () => {
  const header = readFileSync(new URL("../../../../core/native/plane/execution/program.h", import.meta.url), "utf8");
  const names = /enum Kind[^{]*{([^}]*)}/.exec(header)![1]!.match(/\w+/g)!;
  expect(names.map((name) => name.slice(1).toLowerCase())).toEqual(KINDS);
});

describe("a real program, with a word changed,", () => {
  const call = {
    ...caseOf(blocks(2), { collective: ALLREDUCE, algorithm: "direct", count: 160 }, { chunkBytes: 64 }),
    stripes: 2,
  };
  const WORDS = { type: 1, op: 2, "slot size": 3, stripes: 4, turn: 5, place: 6, repeats: 7, steps: 8 };
  /** The second step, which is a load. */
  const LOAD = { kind: 17, slot: 18, buffer: 19, start: 20, size: 21, offset: 23, stride: 24 };

  function changed(word: keyof typeof WORDS | keyof typeof LOAD, change: number) {
    const programs = programsOf(call);
    programs[1]!.words[{ ...WORDS, ...LOAD }[word]]! += change;
    return programs;
  }

  test("passes when the change is none", () => expect(checkAll(call, changed("stride", 0))).not.toThrow());

  test.each<[...Parameters<typeof changed>, string]>([
    ["type", 1, "another type or op"],
    ["op", 2, "another type or op"],
    ["slot size", -4, "slot overflow"],
    ["slot size", 4, "larger slots than the group has reserved"],
    ["stripes", -1, "deadlock"],
    ["stripes", 1, "more stripes than the group has"],
    ["turn", 1, "elements from different places"],
    ["place", 2, "elements from different places"],
    ["repeats", -1, "deadlock"],
    ["steps", 1, "too few words"],
    ["kind", 8, "a step of the agreement round"],
    ["slot", 2, "no such slot"],
    ["buffer", 1, "an input and an output confused"],
    ["buffer", 2, "rank of another engine"],
    ["start", 4, "a load adds to a slot that is in use"],
    ["size", -64, "a number out of range"],
    ["offset", 64, "elements from different places"],
    ["stride", -64, "elements from different places"],
  ])("is refused for its %s (%i)", (word, change, complaint) =>
    expect(checkAll(call, changed(word, change))).toThrow(complaint),
  );

  test("is refused by the data plane too", () =>
    expect(() => loadNatively(changed("start", 4)[1]!)).toThrow("a program held more bytes than fit a slot"));
});

describe("a real schedule, damaged,", () => {
  const signature = { collective: ALLREDUCE, algorithm: "direct", count: 96, type: DataType.BF16 };
  const call = caseOf(blocks(3, 2), signature, { chunkBytes: 64 });

  /** Replaces each step of a kind, on every engine, with what `change` makes of it. */
  function damaged(kind: Step["kind"], change: (step: any) => Step[], subject = call) {
    const damage = (pass: Pass) => pass.flatMap((step) => (step.kind === kind ? change(step) : [step]));
    return checkAll(
      subject,
      programsOf(subject, (schedule) => chunked(passesOf(schedule).map(damage))),
    );
  }

  test("passes when the damage is none", () => expect(damaged("reduce", (step) => [step])).not.toThrow());

  test.each<[string, Step["kind"], (step: any) => Step[], string]>([
    ["drops a contribution", "reduce", (step) => (step.partial ? [] : [step]), "wrong contributions"],
    ["doubles a contribution", "reduce", (step) => [step, step], "wrong contributions"],
    ["loses a message", "send", () => [], "deadlock"],
    ["sends too little", "send", (step) => [{ ...step, bytes: step.bytes - 4 }], "differ in length"],
    ["does not widen", "widen", () => [], "raw elements and an accumulator confused"],
    ["mistakes a partial", "reduce", (step) => [{ ...step, partial: false }], "raw elements and an accumulator"],
    ["finishes for too few", "finish", (step) => [{ ...step, ranks: 3 }], "wrong number of ranks"],
    ["skips a rank's output", "store", (step) => (step.rank === 3 ? [] : [step]), "never stored"],
    ["stores twice", "store", (step) => [step, step], "stored twice"],
    ["stores past the end", "store", (step) => [{ ...step, offset: step.offset + 2 }], "out of bounds"],
    ["stores astray", "store", (step) => [{ ...step, offset: (step.offset + 32) % 192 }], "wrong element"],
    ["loads from afar", "load", (step) => [{ ...step, rank: 0 }], "a number out of range"],
    ["overfills a slot", "load", (step) => [{ ...step, offset: 0, bytes: 66 }], "slot overflow"],
  ])("is refused if it %s", (_, kind, change, complaint) => expect(damaged(kind, change)).toThrow(complaint));

  test("is refused if it does not finish, even where there is nothing to narrow", () => {
    const lone = caseOf([0], { collective: ALLREDUCE, algorithm: "direct", count: 4 });
    expect(damaged("finish", () => [], lone)).toThrow("not finished");
  });

  test("is refused without any one of its steps", () => {
    const [first, ...rest] = passesOf(scheduleFor(problemsOf(call)[1]!).schedule);
    for (const index of first!.keys()) {
      const broken = programsOf(call, (own, engine) =>
        engine === 1 ? chunked([first!.toSpliced(index, 1), ...rest]) : own,
      );
      expect(() => check(call, 1, broken), `step ${index}`).toThrow();
    }
  });

  test("is refused as reproducible if it is not in rank order", () => {
    const strict = { ...call, signature: { ...call.signature, reproducible: true } };
    expect(checkAll(strict, programsOf(call))).toThrow("not reduced in rank order");
  });

  test("is refused for minloc if it splits a pair", () => {
    const odd = caseOf([0, 1], { collective: ALLREDUCE, algorithm: "direct", count: 3 });
    const paired = { ...odd, signature: { ...odd.signature, op: ReduceOp.MINLOC } };
    expect(
      checkAll(
        paired,
        programsOf(paired, (_, engine) => scheduleFor(problemsOf(odd)[engine]!).schedule),
      ),
    ).toThrow("pair was split");
  });
});

describe("a schedule written by hand", () => {
  const load = (slot: number, rank: number, block = 0): Step => {
    return { kind: "load", slot, at: 0, rank, offset: 4 * block, bytes: 4 };
  };
  const store = (slot: number, rank: number, block = 0): Step => {
    return { kind: "store", slot, at: 0, rank, offset: 4 * block, bytes: 4 };
  };
  const send = (slot: number, peer: number): Step => ({ kind: "send", slot, peer, bytes: 4 });
  const receive = (slot: number, peer: number): Step => ({ kind: "receive", slot, peer, bytes: 4 });

  /** An alltoall of one element between two engines, in which each does the same, after copying its own block. */
  function swap(
    window: number,
    placing: "apart" | "aliased",
    passes: (me: number, you: number) => Pass[],
    stripes = 1,
  ) {
    const call = {
      ...caseOf([0, 1], { collective: ALLTOALL, count: 1 }, { window }),
      aliasing: [placing, placing],
      stripes,
    };
    return checkAll(
      call,
      programsOf(call, (_, me) => chunked([[load(0, me, me), store(0, me, me)], ...passes(me, 1 - me)], stripes)),
    );
  }

  test("may exchange through two slots, but deadlocks on one", () => {
    const through = (slot: number) => (me: number, you: number) => [
      [load(0, me, you), send(0, you), receive(slot, you), store(slot, me, you)],
    ];
    expect(swap(1, "aliased", through(1))).not.toThrow();
    expect(swap(4, "apart", through(0))).toThrow("deadlock of engines 0, 1");
  });

  const sendFirst = (me: number, you: number) => [
    [load(0, me, you), send(0, you)],
    [receive(0, you), store(0, me, you)],
  ];

  const inTurns = (me: number, you: number) => (me === 0 ? sendFirst(me, you) : sendFirst(me, you).toReversed());

  test.each([1, 2, 32])("deadlocks if it needs two passes at once, which a window of %i does not promise", (window) =>
    expect(swap(window, "apart", sendFirst)).toThrow("deadlock"),
  );

  test("deadlocks if the ends of a message are in different stripes", () => {
    const late = (me: number, you: number) => [...(me === 0 ? [[]] : []), ...inTurns(me, you)];
    expect(swap(4, "apart", inTurns, 2)).not.toThrow();
    expect(swap(4, "apart", late, 1)).not.toThrow();
    expect(swap(4, "apart", late, 2)).toThrow("deadlock");
  });

  test("clobbers its input in place if a store can overtake another pass's load", () => {
    expect(swap(1, "apart", inTurns)).not.toThrow();
    expect(swap(1, "aliased", inTurns)).toThrow("overwritten before it was loaded");

    // Each loads first, so this one goes wrong only when its passes race.
    expect(() => swap(3, "aliased", sendFirst)("deadlock")).toThrow("overwritten before it was loaded");
  });

  test("is refused if it adds to a slot that is being sent", () => {
    const adding = (me: number, you: number): Pass[] => [
      [load(0, me, you), send(0, you), { kind: "load", slot: 0, at: 4, rank: me, offset: 0, bytes: 4 }],
    ];
    expect(swap(1, "apart", adding)).toThrow("slot that is in use");
  });

  test("is refused for allreduce if each engine reduces in an order of its own", () => {
    const schedules = range(3).map((me): Schedule => {
      const collect = (slot: number, turn: number) =>
        ({ kind: "collect", slot, at: 0, engine: (me + turn) % 3, offset: 0, bytes: 4 }) as const;
      const reduce = { kind: "reduce", slot: 0, from: 1, count: 1, partial: false } as const;
      const finish = { kind: "finish", slot: 0, count: 1, ranks: 3 } as const;
      return {
        kind: "eager",
        before: [load(0, me) as any, { kind: "publish", slot: 0, bytes: 4 }],
        after: [collect(0, 0), collect(1, 1), reduce, collect(1, 2), reduce, finish, store(0, me) as any],
      };
    });
    const call = caseOf(range(3), { collective: ALLREDUCE, count: 1 });
    expect(
      checkAll(
        call,
        programsOf(call, (_, engine) => schedules[engine]!),
      ),
    ).toThrow("different bits");
  });
});
