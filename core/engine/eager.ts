import type { Signature } from "../../proto/internal.js";
import { EAGER_SLOT_BYTES, SLOTS_PER_PASS, type EagerStep } from "../schedules/schedule.js";
import { compute } from "./compute.js";
import type { RankCall } from "./rank-call.js";

// Eager steps never wait, so one set of slots serves every call.
const slots = Array.from({ length: SLOTS_PER_PASS }, () => new Uint8Array(EAGER_SLOT_BYTES));

/** Runs one half of an eager schedule, and returns what it published. `parts` is indexed by engine. */
export function runEager(
  steps: readonly EagerStep[],
  signature: Signature,
  ranks: ReadonlyMap<number, RankCall>,
  parts: readonly Uint8Array[],
): Uint8Array {
  const published: Uint8Array[] = [];
  for (const step of steps) {
    const slot = slots[step.slot]!;
    switch (step.kind) {
      case "load":
        slot.set(ranks.get(step.rank)!.input!.subarray(step.offset, step.offset + step.bytes), step.at);
        break;
      case "store":
        ranks.get(step.rank)!.output!.set(slot.subarray(step.at, step.at + step.bytes), step.offset);
        break;
      case "publish":
        published.push(Buffer.from(slot.subarray(0, step.bytes)));
        break;
      case "collect":
        slot.set(parts[step.engine]!.subarray(step.offset, step.offset + step.bytes), step.at);
        break;
      default:
        compute(step, slots, signature);
    }
  }
  return published.length === 1 ? published[0]! : Buffer.concat(published);
}
