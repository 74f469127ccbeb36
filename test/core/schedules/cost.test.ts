// What schedules cost, in bytes and steps. A schedule can be right and still wasteful.
import { describe, expect, test } from "vitest";
import type { Pass, Schedule, Step } from "../../../core/schedules/schedule.js";
import { Collective, DataType } from "../../../proto/api.js";
import { blocks, caseOf, range } from "./cases.js";
import { check, schedulesOf } from "./checker.js";

const { ALLREDUCE, ALLTOALL, BROADCAST } = Collective;

function passesOf(schedule: Schedule | undefined): Iterable<Pass> {
  if (schedule?.kind !== "chunked") throw new Error("expected a chunked schedule");
  return schedule.passesOf(0);
}

const stepsOf = (schedule: Schedule | undefined) => [...passesOf(schedule)].flat();
const bytesOf = (steps: Step[], kind: Step["kind"]) =>
  steps.reduce((sum, step) => sum + (step.kind === kind && "bytes" in step ? step.bytes : 0), 0);

describe("a 16 MiB allreduce of f32", () => {
  const bytes = 16 * 2 ** 20;
  const schedulesOn = (engines: number) =>
    schedulesOf(caseOf(blocks(engines), { collective: ALLREDUCE, count: bytes / 4 }));

  test.each([2, 3, 4])("on %i engines copies each byte once each way, and sends the least", (engines) => {
    for (const steps of schedulesOn(engines).map(stepsOf)) {
      expect([bytesOf(steps, "load"), bytesOf(steps, "store")]).toEqual([bytes, bytes]);
      expect(Math.abs(bytesOf(steps, "send") - (2 * bytes * (engines - 1)) / engines)).toBeLessThan(64);
      expect(steps.filter(({ kind }) => kind === "duplicate" || kind === "widen")).toEqual([]);
    }
  });

  test("on 2 engines uses two slots, and gives credit as soon as each is free", () => {
    const [pass] = passesOf(schedulesOn(2)[0]);
    expect(pass!.map(({ kind, slot }) => `${kind} ${slot}`).join(", ")).toBe(
      "receive 0, load 1, send 1, load 1, fold 0, receive 1, finish 0, send 0, store 0, store 1",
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

  test("are halved by bf16 between two lone ranks, and never more than those of f32", () => {
    expect(fabricBytes(blocks(2), DataType.BF16)).toBe(fabricBytes(blocks(2)) / 2);
    expect(fabricBytes(blocks(3, 4), DataType.BF16)).toBeLessThanOrEqual(fabricBytes(blocks(3)));
  });
});

test("a ring talks to its two neighbours only", () => {
  const [, , third] = schedulesOf(caseOf(blocks(12), { collective: ALLREDUCE, count: 2 ** 22 }));
  expect(new Set(stepsOf(third).flatMap((step) => ("peer" in step ? [step.peer] : [])))).toEqual(new Set([1, 3]));
});

test("an alltoall packs the small blocks of all an engine's ranks into one message for each engine", () => {
  const [first] = schedulesOf(caseOf(blocks(3, 8), { collective: ALLTOALL, count: 100 }));
  const sends = stepsOf(first).filter((step) => step.kind === "send");
  expect(sends.map(({ peer, bytes }) => [peer, bytes])).toEqual([1, 2].map((peer) => [peer, 8 * 8 * 400]));
});

test.each(["ALLGATHER", "SPLIT"] as const)("an eager %s over round-robin ranks takes a few steps a rank", (name) => {
  const roundRobin = range(1024).map((rank) => rank % 2);
  const [schedule] = schedulesOf(caseOf(roundRobin, { collective: Collective[name], count: 2 }));
  if (schedule?.kind !== "eager") throw new Error("expected an eager schedule");
  expect(schedule.open.length + schedule.close.length).toBeLessThan(3 * 1024);
});

test("offsets stay exact beyond 4 GiB", () => {
  const count = 2 ** 32 + 8;
  const [, second] = schedulesOf(caseOf(blocks(2), { collective: BROADCAST, type: DataType.U8, count }));
  expect(stepsOf(second).at(-1)).toMatchObject({ kind: "store", offset: 2 ** 32, bytes: 8 });
});

test.each(["ALLREDUCE", "REDUCE_SCATTER", "ALLGATHER", "ALLTOALL", "BROADCAST", "REDUCE", "SCAN", "EXSCAN"] as const)(
  "the first pass of an endless %s comes without the rest being made",
  (name) => {
    const [pass] = passesOf(schedulesOf(caseOf(blocks(2), { collective: Collective[name], count: 2 ** 48 }))[0]);
    expect(pass!.length).toBeLessThanOrEqual(10);
  },
);
