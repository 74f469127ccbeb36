// Reads a program's words as core/native/plane/execution/program.cc does, and assigns its passes to stripes as
// executor.cc does. It shares no code with the compiler.
import type { Program } from "../../../../core/schedules/program.js";
import type { EagerStep, Pass, Step } from "../../../../core/schedules/schedule.js";
import { demand } from "./machine.js";

/** Step::Kind in program.h. */
export const KINDS = [
  ...["load", "store", "send", "receive", "widen", "reduce", "finish", "duplicate", "publish", "collect"],
] as const;

interface Block {
  readonly place: number;
  readonly repeats: number;
  /** Of the first repeat. */
  readonly steps: readonly (Step | EagerStep)[];
  readonly strides: readonly number[];
}

export type Decoded = ReturnType<typeof decode>;

/** `ranks` are those of the program's engine. */
export function decode({ words, peers }: Program, ranks: readonly number[]) {
  let next = 0;
  function take(least = 0) {
    const word = words[next++]!;
    if (Number.isSafeInteger(word) && word >= least) return word;
    throw new Error(next > words.length ? "too few words" : "a number out of range");
  }
  const [eager, type, op, slotBytes, stripes, turn] = [take() === 1, take(), take(), take(1), take(1), take(1)];

  function takeStep(): Step | EagerStep {
    const kind = KINDS[take()];
    const [slot, other, at, size, detail, offset] = [take(), take(), take(), take(1), take(), take()];
    demand(kind, "no such step");
    if (kind === "load" || kind === "store") {
      const rank = ranks[other >> 1];
      demand(rank !== undefined, "copy for a rank of another engine");
      demand(other % 2 === Number(kind === "store"), "an input and an output confused");
      return { kind, slot, at, rank, offset, bytes: size };
    }
    if (kind === "publish" || kind === "collect") demand(eager, "a step of the agreement round");
    if (kind === "collect") return { kind, slot, at, engine: other, offset, bytes: size };
    demand(at === 0, "a step that must begin at its slot's start");
    switch (kind) {
      case "send":
      case "receive":
        demand(!eager && other < peers.length, "no such peer");
        return { kind, slot, peer: peers[other]!, bytes: size };
      case "widen":
        return { kind, slot, count: size };
      case "reduce":
        return { kind, slot, from: other, count: size, partial: detail > 0 };
      case "finish":
        return { kind, slot, count: size, ranks: detail };
      case "duplicate":
        return { kind, slot, from: other, bytes: size };
      case "publish":
        return { kind, slot, bytes: size };
    }
  }

  const blocks: Block[] = [];
  while (next < words.length) {
    const block = { place: take(), repeats: take(1), steps: [] as (Step | EagerStep)[], strides: [] as number[] };
    for (let left = take(); left > 0; left--) {
      block.steps.push(takeStep());
      block.strides.push(take());
    }
    blocks.push(block);
  }
  demand(!eager || blocks.length === 2, "an eager program must have two blocks");
  // Messages are numbered by the index of their peer, and matched by its name.
  demand(new Set(peers).size === peers.length, "one peer twice");
  return { eager, type, op, slotBytes, stripes, turn, blocks };
}

/** The passes of one stripe, in the order in which they start. */
export function* passesOf({ blocks, stripes, turn }: Decoded, stripe: number): Generator<Pass, undefined> {
  for (const { place, repeats, steps, strides } of blocks) {
    for (let repeat = 0; repeat < repeats; repeat++) {
      if (Math.floor((place + repeat) / turn) % stripes !== stripe) continue;
      const moved = (step: Step, index: number) =>
        "offset" in step ? { ...step, offset: step.offset + repeat * strides[index]! } : step;
      yield repeat === 0 ? (steps as Pass) : (steps as Pass).map(moved);
    }
  }
}
