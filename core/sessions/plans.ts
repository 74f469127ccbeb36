import { OfframpError } from "../../common/errors.js";
import type { Membership } from "../groups/membership.js";
import type { CheckedCall } from "./call.js";

const MAX_PLANS = 65_536;

/** One session's persistent collectives. */
export class Plans {
  private readonly plans = new Map<number, CheckedCall>();

  add(id: number, call: CheckedCall): void {
    if (this.plans.has(id)) throw new OfframpError("INVALID_ARGUMENT", `this session already has a plan ${id}`);
    if (call.buffers.includes(undefined)) throw new OfframpError("INVALID_ARGUMENT", "a plan's buffers must be ranges");
    if (this.plans.size >= MAX_PLANS) {
      throw new OfframpError("RESOURCE_EXHAUSTED", `a session may have ${MAX_PLANS} plans; free some`);
    }
    for (const segment of call.buffers) segment!.plans++;
    this.plans.set(id, call);
  }

  peek(id: number): CheckedCall | undefined {
    return this.plans.get(id);
  }

  /** If `membership` is given, the plan must belong to it. */
  find(id: number, membership?: Membership): CheckedCall {
    const call = this.plans.get(id);
    if (call && (membership ?? call.membership) === call.membership) return call;
    throw new OfframpError("NOT_FOUND", `this ${membership ? "group" : "session"} has no plan ${id}`);
  }

  free(id: number): void {
    for (const segment of this.find(id).buffers) segment!.plans--;
    this.plans.delete(id);
  }

  freeAllOf(membership: Membership): void {
    for (const [id, call] of this.plans) if (call.membership === membership) this.free(id);
  }
}
