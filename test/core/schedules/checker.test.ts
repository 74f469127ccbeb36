// A checker that passes everything proves nothing. These schedules are wrong, each in one way.
import { describe, expect, test } from "vitest";
import type { Pass, Schedule, Step } from "../../../core/schedules/schedule.js";
import { Collective, DataType, ReduceOp } from "../../../proto/api.js";
import { blocks, caseOf, range } from "./cases.js";
import { check, schedulesOf } from "./checker.js";
import type { Case } from "./model.js";

const { ALLREDUCE, ALLTOALL } = Collective;
const SEEDS = range(20);

const chunked = (...passes: Pass[]): Schedule => ({ kind: "chunked", stripes: () => [0], passesOf: () => passes });

function passesOf(schedule: Schedule) {
  if (schedule.kind !== "chunked") throw new Error("expected a chunked schedule");
  return [...schedule.passesOf(0)];
}

const checkAll = (call: Case, schedules: Schedule[]) => () => SEEDS.forEach((seed) => check(call, seed, schedules));

describe("a real schedule, damaged,", () => {
  const signature = { collective: ALLREDUCE, algorithm: "direct", count: 96, type: DataType.BF16 };
  const call = caseOf(blocks(3, 2), signature, { chunkBytes: 64 });

  /** Replaces each step of a kind, on every engine, with what `change` makes of it. */
  function damaged(kind: Step["kind"], change: (step: any) => Step[], subject = call) {
    const damage = (pass: Pass) => pass.flatMap((step) => (step.kind === kind ? change(step) : [step]));
    const schedules = schedulesOf(subject).map((schedule) => chunked(...passesOf(schedule).map(damage)));
    return checkAll(subject, schedules);
  }

  test("passes when the damage is none", () => expect(damaged("fold", (step) => [step])).not.toThrow());

  test.each<[string, Step["kind"], (step: any) => Step[], string]>([
    ["drops a contribution", "fold", (step) => (step.partial ? [] : [step]), "wrong contributions"],
    ["doubles a contribution", "fold", (step) => [step, step], "wrong contributions"],
    ["loses a message", "send", () => [], "deadlock"],
    ["sends too little", "send", (step) => [{ ...step, bytes: step.bytes - 4 }], "differ in length"],
    ["does not widen", "widen", () => [], "raw elements and an accumulator confused"],
    ["mistakes a partial", "fold", (step) => [{ ...step, partial: false }], "raw elements and an accumulator"],
    ["finishes for too few", "finish", (step) => [{ ...step, ranks: 3 }], "wrong number of ranks"],
    ["skips a rank's output", "store", (step) => (step.rank === 3 ? [] : [step]), "never stored"],
    ["stores twice", "store", (step) => [step, step], "stored twice"],
    ["stores past the end", "store", (step) => [{ ...step, offset: step.offset + 2 }], "out of bounds"],
    ["stores astray", "store", (step) => [{ ...step, offset: (step.offset + 32) % 192 }], "wrong element"],
    ["loads from afar", "load", (step) => [{ ...step, rank: 0 }], "rank of another engine"],
    ["overfills a slot", "load", (step) => [{ ...step, offset: 0, bytes: 66 }], "slot overflow"],
  ])("is refused if it %s", (_, kind, change, complaint) => expect(damaged(kind, change)).toThrow(complaint));

  test("is refused if it does not finish, even where there is nothing to narrow", () => {
    const lone = caseOf([0], { collective: ALLREDUCE, algorithm: "direct", count: 4 });
    expect(damaged("finish", () => [], lone)).toThrow("not finished");
  });

  test("is refused without any one of its steps", () => {
    const schedules = schedulesOf(call);
    const [first, ...rest] = passesOf(schedules[1]!);
    for (const index of first!.keys()) {
      const broken = schedules.with(1, chunked(first!.toSpliced(index, 1), ...rest));
      expect(() => check(call, 1, broken), `step ${index}`).toThrow();
    }
  });

  test("is refused as reproducible if it is not in rank order", () => {
    const strict = { ...call, signature: { ...call.signature, reproducible: true } };
    expect(checkAll(strict, schedulesOf(call))).toThrow("not folded in rank order");
  });

  test("is refused for minloc if it splits a pair", () => {
    const odd = caseOf([0, 1], { collective: ALLREDUCE, algorithm: "direct", count: 3 });
    const paired = { ...odd, signature: { ...odd.signature, op: ReduceOp.MINLOC } };
    expect(checkAll(paired, schedulesOf(odd))).toThrow("pair was split");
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
  function swap(window: number, placing: "apart" | "aliased", passes: (me: number, you: number) => Pass[]) {
    const call = { ...caseOf([0, 1], { collective: ALLTOALL, count: 1 }, { window }), placings: [placing, placing] };
    const schedules = [0, 1].map((me) => chunked([load(0, me, me), store(0, me, me)], ...passes(me, 1 - me)));
    return checkAll(call, schedules);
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

  test("deadlocks if it needs a wider window than it has", () => {
    expect(swap(2, "apart", sendFirst)).not.toThrow();
    expect(swap(1, "apart", sendFirst)).toThrow("deadlock");
  });

  test("clobbers its input in place if a store can overtake another pass's load", () => {
    const inTurns = (me: number, you: number) => (me === 0 ? sendFirst(me, you) : sendFirst(me, you).toReversed());
    expect(swap(1, "apart", inTurns)).not.toThrow();
    expect(swap(1, "aliased", inTurns)).toThrow("overwritten before it was loaded");

    // Each loads first, so this one goes wrong only when its passes race.
    expect(swap(3, "aliased", sendFirst)).toThrow("overwritten before it was loaded");
  });

  test("is refused if it adds to a slot that is being sent", () => {
    const adding = (me: number, you: number): Pass[] => [
      [load(0, me, you), send(0, you), { kind: "load", slot: 0, at: 4, rank: me, offset: 0, bytes: 4 }],
    ];
    expect(swap(1, "apart", adding)).toThrow("slot that is in use");
  });

  test("is refused for allreduce if each engine folds in an order of its own", () => {
    const schedules = range(3).map((me): Schedule => {
      const collect = (slot: number, turn: number) =>
        ({ kind: "collect", slot, at: 0, engine: (me + turn) % 3, offset: 0, bytes: 4 }) as const;
      const fold = { kind: "fold", slot: 0, from: 1, count: 1, partial: false } as const;
      const finish = { kind: "finish", slot: 0, count: 1, ranks: 3 } as const;
      return {
        kind: "eager",
        open: [load(0, me) as any, { kind: "publish", slot: 0, bytes: 4 }],
        close: [collect(0, 0), collect(1, 1), fold, collect(1, 2), fold, finish, store(0, me) as any],
      };
    });
    expect(checkAll(caseOf(range(3), { collective: ALLREDUCE, count: 1 }), schedules)).toThrow("different bits");
  });
});
