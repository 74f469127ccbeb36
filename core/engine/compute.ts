import type { Signature } from "../../proto/internal.js";
import { finish, fold, widen } from "../native/kernels.js";
import type { Compute, Duplicate } from "../schedules/schedule.js";

/** Runs a step that only touches slots. */
export function compute(step: Compute | Duplicate, slots: readonly Uint8Array[], { type, op }: Signature): void {
  const slot = slots[step.slot]!;
  switch (step.kind) {
    case "widen":
      return widen(slot, step.count, type, op);
    case "fold":
      return fold(slot, slots[step.from]!, step.count, type, op, step.partial);
    case "finish":
      return finish(slot, step.count, type, op, step.ranks);
    case "duplicate":
      return slot.set(slots[step.from]!.subarray(0, step.bytes));
  }
}
