// Waking JavaScript twice a call is most of what a repeated collective costs its host. So once a plan has run, its four
// messages are known, and while the session has nothing else pending a native relay passes them on by itself, one call
// at a time. Before anything looks at the session or its rank, the relay is recalled and its calls are entered.
import { SessionResponse } from "../../proto/api.js";
import { isPointToPoint } from "../../proto/elements.js";
import { Frame } from "../../proto/internal.js";
import type { Membership, Relayed } from "../groups/membership.js";
import { planeAddon, type Exchange, type Pattern, type Relay } from "../native/plane.js";
import type { Watch } from "../native/system.js";
import type { CheckedCall, Success } from "./call.js";

const NOTHING = new Uint8Array();
/** Per session. The rest take the ordinary path. */
const MAX_RELAYED_PLANS = 1024;

interface Known {
  readonly call: CheckedCall;
  /** Every relayed start reuses it, so that the engine's answer is always the same. */
  readonly ticket: number;
}

/** Makes a call that the relay has started a pending request of the session. */
export type Adopt = (id: number, call: CheckedCall, relayed: Relayed) => void;

export class Relays {
  private readonly plans = new Map<number, Known>();
  private readonly relays = new WeakMap<Membership, Relay>();
  /** Whose plan ran last. */
  private latest: Membership | undefined;
  private armed: Relay | undefined;

  constructor(
    private readonly lane: Watch,
    private readonly adopt: Adopt,
  ) {}

  /** After a plan has run by the ordinary path. */
  learn(plan: number, call: CheckedCall, success: Success): void {
    const { membership } = call;
    const { plane, id: link } = membership.port.link;
    if (isPointToPoint(call.call.collective)) return;
    if (!this.plans.has(plan)) {
      if (this.plans.size >= MAX_RELAYED_PLANS) return;
      const relay =
        this.relays.get(membership) ?? new (planeAddon().Relay)(plane.native, link, this.lane.share(), call.call.group);
      const frameOf = (body: Frame["body"]): Uint8Array => Frame.encode({ group: membership.table.id, body }).finish();
      relay.add(plan, exchangeOf(call, success, frameOf));
      this.relays.set(membership, relay);
      this.plans.set(plan, { call, ticket: success.submit.ticket });
    }
    this.latest = membership;
  }

  forget(plan: number): void {
    const membership = this.plans.get(plan)?.call.membership;
    if (!membership) return;
    this.recall();
    this.plans.delete(plan);
    this.relays.get(membership)!.remove(plan);
    if (membership === this.latest) this.latest = undefined;
  }

  /** The session must have nothing pending. */
  arm(): void {
    const { latest } = this;
    if (!latest || latest.error || this.armed) return;
    this.armed = this.relays.get(latest)!;
    this.armed.arm(latest.nextSequence);
    latest.recall = this.recall;
  }

  readonly recall = (): void => {
    const log = this.armed?.recall();
    if (!log) return;
    this.armed = this.latest!.recall = undefined;
    const now = performance.now();
    for (let row = 0; row < log.length; row += 4) {
      const { call, ticket } = this.plans.get(log[row]!)!;
      const began = now - log[row + 2]!;
      const elapsed = log[row + 3]!;
      if (elapsed < 0) this.adopt(log[row + 1]!, call, { ticket, began });
      else call.membership.enter(call.summary(), began, began + elapsed);
    }
  };
}

function exchangeOf(
  call: CheckedCall,
  { submit, complete, result }: Success,
  frameOf: (body: Frame["body"]) => Uint8Array,
): Exchange {
  const { input, output } = call.framed();
  // Both take eight bytes, and differ in the first.
  const [sequence, another] = [2 ** 52, 2 ** 52 + 1];
  const submitOf = (inputData: Uint8Array, sequence: number): Uint8Array => {
    const framed = input.length > 0 && { input: { $case: "inputData", inputData } as const };
    return frameOf({ $case: "submit", submit: { ...submit, sequence, ...framed } });
  };
  return {
    submit: patternOf(input, (data) => submitOf(data, sequence)),
    sequenceAt: firstDifference(submitOf(input, sequence), submitOf(input, another)),
    complete: patternOf(output, (data) => frameOf({ $case: "complete", complete: { ...complete, output: data } })),
    response: SessionResponse.encode({ id: 0, body: { $case: "result", result }, unfenced: false }).finish(),
  };
}

const firstDifference = (a: Uint8Array, b: Uint8Array): number => a.findIndex((byte, at) => byte !== b[at]);

/** Finds where a payload lies in its message by encoding two. */
function patternOf(middle: Uint8Array, encode: (payload: Uint8Array) => Uint8Array): Pattern {
  const message = encode(Buffer.alloc(middle.length));
  if (middle.length === 0) return { head: message, middle, tail: NOTHING };
  const at = firstDifference(message, encode(Buffer.alloc(middle.length, 1)));
  return { head: message.subarray(0, at), middle, tail: message.subarray(at + middle.length) };
}
