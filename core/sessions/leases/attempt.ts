// One RPC for a leased call. A retry is another attempt at the same call.
import { CallResponse } from "../../../common/api.js";
import { OfframpError, invalid, nameRanks } from "../../../common/errors.js";
import { MAX_TIMEOUT_MS } from "../../../common/limits.js";
import type { Lease } from "./lease.js";
import { LeasedCall, type Outcome } from "./leased-call.js";
import type { CheckedRequest } from "./request.js";

/**
 * How long before the deadline each step happens, as a function of the RPC's timeout. A client's library ends an RPC at
 * its deadline without giving a cause. So the agent answers a little earlier, and before that it asks which ranks are
 * late. The proportional terms allow for gRPC's C core, which overstates a timeout by about 1%, and at most 4%.
 */
const LEAD_MS = {
  ask: (ms: number) => Math.min(0.3 * ms, 400 + 0.015 * ms),
  answer: (ms: number) => Math.min(0.1 * ms, 100 + 0.015 * ms),
  /** A cancellation after this point counts as the deadline. */
  expire: (ms: number) => Math.min(0.3 * ms, 100 + 0.05 * ms),
};

export class Attempt {
  private call: LeasedCall | undefined;
  private received = 0;
  private waiter: ((outcome: Outcome) => void) | undefined;
  private readonly timers: NodeJS.Timeout[] = [];
  private readonly givenMs: number;

  /** The caller has entered the lease, and `close` exits it. `deadline` is on the clock of Date.now(), or Infinity. */
  constructor(
    private readonly lease: Lease,
    readonly checked: CheckedRequest,
    private readonly deadline: number,
  ) {
    this.givenMs = Math.min(deadline - Date.now(), MAX_TIMEOUT_MS);
  }

  get leaseSeconds(): number {
    return this.lease.seconds;
  }

  /** Allocates the buffer for the input. */
  async open(): Promise<void> {
    this.call = await LeasedCall.create(this.checked, this.lease.session);
  }

  append(bytes: Uint8Array): void {
    if (this.received + bytes.length > this.checked.inputBytes) throw this.wrongLength("more");
    if (bytes.length > 0) this.call!.input(this.received, bytes.length).set(bytes);
    this.received += bytes.length;
  }

  /** Resolves with the response, without its data. */
  async run(): Promise<CallResponse> {
    if (this.received < this.checked.inputBytes) throw this.wrongLength(`only ${this.received}`);
    const call = this.lease.admit(this.call!);
    call.hold();
    this.call!.drop();
    this.call = call;
    const outcome = call.outcome ?? (await this.wait(call));
    call.answered ||= outcome === call.outcome;
    if ("error" in outcome) throw this.lease.explain(outcome.error);
    const { executedOn, offset, length } = outcome.result;
    return CallResponse.create({ sequence: call.sequence, executedOn, offset, length });
  }

  /** The view is valid until `close`. */
  result(offset: number, length: number): Uint8Array {
    return this.call!.result(offset, length);
  }

  /** Makes `run` reject because the RPC has ended early. A client's library also cancels when its deadline passes. */
  interrupt(how: "cancelled" | "disconnected"): void {
    const { call, waiter } = this;
    if (!call || !waiter) return;
    waiter({ error: new OfframpError("CANCELLED", "the RPC has ended") });
    if (call.waiters.size > 0) return;
    if (how === "cancelled" && this.msUntil("expire") > 0)
      this.lease.abandon(call, `it cancelled call ${call.sequence}`);
    else if (this.checked.form === "shared") this.lease.abandon(call, `it gave up call ${call.sequence}`);
  }

  /** Call this once, after the last use of the attempt. */
  close(): void {
    this.call?.drop();
    this.lease.exit();
  }

  private wait(call: LeasedCall): Promise<Outcome> {
    return new Promise((resolve) => {
      let awaited: number[] = [];
      let late: OfframpError | undefined;
      const waiter = (this.waiter = (outcome: Outcome): void => {
        this.timers.forEach(clearTimeout);
        call.waiters.delete(waiter);
        this.waiter = undefined;
        resolve(late && "error" in outcome ? { error: late } : outcome);
      });
      call.waiters.add(waiter);
      this.at("ask", () => void this.lease.awaited().then((ranks) => (awaited = ranks)));
      this.at("answer", () => {
        // The client may reuse shared memory once it has an answer, so the call must stop before it is answered.
        const mustStop = this.checked.form === "shared" && call.waiters.size === 1;
        const who = awaited.length > 0 ? `is waiting for ${nameRanks(awaited)}` : "has not finished";
        const next = mustStop ? "its group has ended" : "it goes on, and the same request gets its result";
        late = new OfframpError("TIMED_OUT", `at the deadline, call ${call.sequence} ${who}; ${next}`, {
          ranks: awaited,
        });
        if (mustStop) this.lease.abandon(call, `call ${call.sequence} passed its deadline`);
        else waiter({ error: late });
      });
    });
  }

  private msUntil(step: keyof typeof LEAD_MS): number {
    return this.deadline - LEAD_MS[step](this.givenMs) - Date.now();
  }

  private at(step: keyof typeof LEAD_MS, work: () => void): void {
    const ms = this.msUntil(step);
    if (ms <= MAX_TIMEOUT_MS) this.timers.push(setTimeout(work, Math.max(ms, 0)));
  }

  private wrongLength(sent: string): OfframpError {
    return invalid(
      `the call's length is ${this.checked.inputBytes} bytes, and ${sent} were sent; it has had no effect`,
    );
  }
}
