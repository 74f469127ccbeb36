// One call of a lease: its input and its outcome, which are kept for a retry.
import { isDeepStrictEqual } from "node:util";
import type { Call, CallResult, Operand } from "../../../common/api.js";
import { fromFailure, type OfframpError } from "../../../common/errors.js";
import type { LeaseSession, Staging } from "./lease-session.js";
import type { CheckedRequest } from "./request.js";

const PAGE_BYTES = 4096;
/** The longest view of a region. */
const VIEW_BYTES = 2 ** 30;

export const UNFENCED = "a silent DPU may yet reach this rank's shared memory, so stop using that";

export type Outcome = { result: CallResult } | { error: OfframpError };

export class LeasedCall {
  sequence = 0;
  /** Whether the call has gone to the engine, and so has taken its sequence number. */
  started = false;
  outcome: Outcome | undefined;
  /** Whether an RPC has begun to carry the outcome to the client. */
  answered = false;
  /** The RPCs that wait for the outcome. */
  readonly waiters = new Set<(outcome: Outcome) => void>();
  unfenced = false;
  private holds = 1;
  private readonly resultOffset: number;

  private constructor(
    readonly checked: CheckedRequest,
    private readonly session: LeaseSession,
    /** Unset for a call in shared memory. The result follows the input, which is kept for comparison with a retry. */
    private readonly staging: Staging | undefined,
    private readonly shared: Pick<Call, "buffer" | "into">,
  ) {
    this.resultOffset = resultOffsetOf(checked);
  }

  /** The caller holds one reference, and must `drop` it. */
  static async create(checked: CheckedRequest, session: LeaseSession): Promise<LeasedCall> {
    const { buffer, into } = checked.request;
    const shared = { buffer: buffer && session.operandOf(buffer), into: into && session.operandOf(into) };
    const staging =
      checked.form === "shared" ? undefined : await session.takeStaging(resultOffsetOf(checked) + checked.resultBytes);
    return new LeasedCall(checked, session, staging, shared);
  }

  get error(): OfframpError | undefined {
    return this.outcome && "error" in this.outcome ? this.outcome.error : undefined;
  }

  input(offset: number, length: number): Uint8Array {
    return this.staging!.region.view(offset, length);
  }

  /** The view is valid while the call is held. */
  result(offset: number, length: number): Uint8Array {
    return this.staging!.region.view(this.resultOffset + offset, length);
  }

  /** Whether this call has the same arguments and input as `other`. */
  equals(other: LeasedCall): boolean {
    const described = ({ checked: { call, form, inputBytes, resultBytes }, shared }: LeasedCall): unknown[] => [
      call,
      form,
      inputBytes,
      resultBytes,
      shared,
    ];
    if (!isDeepStrictEqual(described(this), described(other))) return false;
    const { inputBytes } = this.checked;
    for (let at = 0; at < inputBytes; at += VIEW_BYTES) {
      const length = Math.min(VIEW_BYTES, inputBytes - at);
      if (Buffer.compare(this.input(at, length), other.input(at, length)) !== 0) return false;
    }
    return true;
  }

  async start(group: number): Promise<void> {
    const { call, inputBytes, resultBytes } = this.checked;
    const staged = (offset: number, length: number): Operand => ({
      place: { $case: "range", range: { segment: this.staging!.segment, offset, length } },
    });
    const operands = this.staging
      ? { buffer: staged(0, inputBytes), into: staged(this.resultOffset, resultBytes) }
      : this.shared;
    this.started = true;
    this.hold();
    const { body, unfenced } = await this.session.send({ $case: "call", call: { ...call, ...operands, group } });
    this.unfenced = unfenced;
    if (body?.$case === "result") this.settle({ result: body.result });
    else if (body?.$case === "error") this.settle({ error: this.explain(fromFailure(body.error)) });
    this.drop();
  }

  settle(outcome: Outcome): void {
    this.outcome ??= outcome;
    for (const waiter of this.waiters) waiter(this.outcome);
  }

  hold(): void {
    this.holds++;
  }

  drop(): void {
    if (--this.holds === 0 && this.staging) this.session.releaseStaging(this.staging, this.unfenced);
  }

  private explain(error: OfframpError): OfframpError {
    if (!this.unfenced || this.staging) return error;
    error.message += `; ${UNFENCED}`;
    return error;
  }
}

const resultOffsetOf = ({ inputBytes }: CheckedRequest): number => Math.ceil(inputBytes / PAGE_BYTES) * PAGE_BYTES;
