// One rank of one group, at its home agent. It moves no data: it numbers the rank's calls and forwards them to the
// engine (`submit`), and returns the engine's answers (`frame`). It fails calls itself only if the engine is gone. A
// direct rank's calls bypass this class.
import { type Failure, type Side } from "../../common/api.js";
import { isPointToPoint } from "../../common/calls/collectives.js";
import { OfframpError, fromFailure, toFailure } from "../../common/errors.js";
import {
  Complete,
  Submit,
  type Admission,
  type Frame,
  type Inspection,
  type Table,
} from "../../common/agents/internal.js";
import { checkInFlight, leftWithCallsPending, wrongSequence, refusalOverflow } from "../../common/calls/start-rules.js";
import { engineOf, sizeOf } from "../engine/table.js";
import type { CloseInfo } from "../links/link.js";
import { REPORT_MS } from "./direct-port.js";
import type { EnginePort, PortUser } from "./engine-port.js";
import type { CallSummary, Entry, Recorder } from "./recorder.js";

/** What a rank asked for when it joined. Its subgroups inherit all but the name. */
export interface GroupOptions {
  readonly user: string;
  readonly pid: number;
  readonly job: string;
  readonly name: string;
  readonly timeoutMs: number;
  readonly reproducible: boolean;
  /** As in offramp.v1.Join. */
  readonly compact: boolean;
}

export const subgroupTerms = (terms: GroupOptions, name: string): GroupOptions => ({
  ...terms,
  name: `${terms.name.slice(0, 200)}/${name}`,
});

/** `unfenced`: the engine fell silent, and may yet write to the call's memory. */
export type Answer = (complete: Complete, unfenced: boolean) => void;

export interface MembershipHandler {
  ended(): void;
  /** The rank has lost its engine, or begun to leave. */
  unavailable(): void;
  left(): void;
  lossOfEngine(reason: string): Failure;
}

interface Pending {
  /** Unset for a send or a receive. */
  readonly sequence: number | undefined;
  /** The size of the call's output, in bytes. */
  readonly room: number;
  readonly entry: Entry;
  readonly answer: Answer;
}

type Body = NonNullable<Frame["body"]>;

const roomIn = (output: Submit["output"]): number =>
  output?.$case === "outputSpan" ? output.outputSpan.length : (output?.outputLength ?? 0);

const WHY_NOT_DIRECT: Record<string, string> = {
  local: "its own agent runs its calls",
  tcp: "its host's link to the DPU is tcp, and a DPU needs RDMA to reach a program's memory",
};

export class Membership implements PortUser {
  /** The sequence number of the next collective. For a direct rank it is only a lower bound. */
  nextSequence = 0;
  /** Why the group ended, once this agent knows. */
  error: Failure | undefined;
  /** Why the rank's calls go through this agent. Empty if they go straight to its DPU. */
  whyNotDirect: string;
  /** How many subgroups the rank is waiting for. */
  deriving = 0;
  private tickets = 0;
  private readonly pending = new Map<number, Pending>();
  /** The sequence numbers of refused calls that the engine has not answered yet, by ticket. */
  private readonly refusals = new Map<number, number>();
  private onAttached: ((error?: Failure) => void) | undefined;
  private readonly inspections: ((inspection?: Inspection) => void)[] = [];
  /** Times out an inspection if the engine does not start to answer. */
  private unreported: NodeJS.Timeout | undefined;
  /** Whether the engine accepts the rank's calls on a direct lane. */
  private admitted = false;
  private lane = 0;
  private admission: ((admitted?: boolean) => void) | undefined;
  private ending: { readonly error: Promise<Failure>; readonly resolve: (error?: Failure) => void } | undefined;
  private leaving: (() => void) | undefined;

  constructor(
    readonly terms: GroupOptions,
    readonly table: Table,
    readonly rank: number,
    readonly port: EnginePort,
    readonly recorder: Recorder,
    private readonly handler: MembershipHandler,
  ) {
    this.whyNotDirect =
      WHY_NOT_DIRECT[port.link.kind] ?? "its client uses gRPC, or uses the lane without a current libofframp";
    port.add(table.id, rank, this);
    port.ranks++;
  }

  get size(): number {
    return sizeOf(this.table);
  }

  get executedOn(): Side {
    return engineOf(this.table, this.rank).side;
  }

  /** A rank whose engine is gone is lost to its group, even though its process lives. */
  get lost(): boolean {
    return this.port.link.closure !== undefined;
  }

  /** Valid only when `lost` is true. */
  lossOfEngine(): Failure {
    return this.handler.lossOfEngine(this.port.link.closure!.reason);
  }

  /** Whether the rank can still take part in a split or a shrink. */
  get available(): boolean {
    return !this.lost && !this.leaving;
  }

  /**
   * Call this after sending Attach. It resolves when the engine is ready for calls, or with the engine's error. The
   * engine's own deadlines and the silence limit bound the wait.
   */
  attached(): Promise<Failure | undefined> {
    return new Promise((resolve) => {
      this.onAttached = (error) => {
        this.onAttached = undefined;
        resolve(error);
      };
      if (this.port.link.closure) this.closed(this.port.link.closure);
    });
  }

  /** Asks the engine to accept the rank's calls on that lane. Resolves with undefined if the rank or engine is gone. */
  admit(lane: number, number: number): Promise<boolean | undefined> {
    if (this.lost || this.leaving) return Promise.resolve(undefined);
    this.send({ $case: "admission", admission: this.admissionTo(lane, number) });
    return new Promise((resolve) => (this.admission = resolve));
  }

  /** Builds the Admission for the engine. `number` is the client's number for this group. */
  admissionTo(lane: number, number: number): Admission {
    const { timeoutMs, reproducible } = this.terms;
    this.lane = lane;
    return { lane, rank: this.rank, number, timeoutMs, reproducible };
  }

  /** The rank's direct lane, or 0 if it has none. */
  get directLane(): number {
    return this.whyNotDirect ? 0 : this.lane;
  }

  /** Throws if the call has the wrong sequence number, or if too many calls are in flight. */
  checkSequence(sequence: number | undefined): void {
    if (sequence !== undefined && this.admitted) this.nextSequence = Math.max(this.nextSequence, sequence);
    if (sequence !== undefined && sequence !== this.nextSequence) throw wrongSequence(sequence, this.nextSequence);
    checkInFlight(this.pending.size);
  }

  /** Gives the call a ticket and a sequence number, and sends it to the engine. */
  submit(submit: Submit, summary: CallSummary, answer: Answer): void {
    const sequence = isPointToPoint(summary.collective) ? undefined : this.nextSequence++;
    submit.ticket = this.tickets++;
    submit.sequence = sequence ?? 0;
    this.pending.set(submit.ticket, {
      sequence,
      room: roomIn(submit.output),
      entry: this.recorder.begin(summary),
      answer,
    });
    if (this.lost) this.failPending(this.error!, false);
    else this.send({ $case: "submit", submit });
  }

  /** A refused collective still takes a sequence number, so that it fails on every rank and the next call matches. */
  refuse(refusal: Failure, summary: CallSummary): void {
    this.recorder.end(this.recorder.begin({ ...summary, sequence: this.nextSequence }), refusal);
    if (isPointToPoint(summary.collective)) return;
    const sequence = this.nextSequence++;
    if (this.lost) return;
    const overflow = refusalOverflow(this.rank, this.refusals.size, fromFailure(refusal));
    if (overflow) return this.end(overflow);
    const ticket = this.tickets++;
    this.refusals.set(ticket, sequence);
    const args = { rank: this.rank, refusal };
    this.send({ $case: "submit", submit: Submit.create({ ticket, sequence, args, timeoutMs: this.terms.timeoutMs }) });
  }

  /** Ends the group on every rank. Calls that this rank has seen finish still complete on the others. */
  end(error: OfframpError): void {
    const unfinished = [...this.pending.values()].flatMap(({ sequence }) => sequence ?? []);
    // If the rank just exits after a refused call, the other ranks should get the refusal as that call's error.
    if (error.code !== "PEER_LOST") unfinished.push(...this.refusals.values());
    const fromSequence = Math.min(this.admitted ? Number.MAX_SAFE_INTEGER : this.nextSequence, ...unfinished);
    const directRank = this.admitted ? this.rank : undefined;
    this.send({ $case: "end", end: { error: toFailure(error), fromSequence, progress: [], directRank } });
  }

  /** Resolves with the error that the group has ended with, which may be an earlier one. */
  endAndWait(cause: OfframpError): Promise<Failure> {
    if (this.ending) return this.ending.error;
    let resolve!: (error?: Failure) => void;
    const error = new Promise<Failure>((settle) => (resolve = (known) => settle(known ?? toFailure(cause))));
    this.ending = { error, resolve };
    this.end(cause);
    if (this.error) resolve(this.error);
    return error;
  }

  /** Resolves once pending calls have been answered. Pass a `cause` if the rank did not leave cleanly. */
  leave(cause?: OfframpError): Promise<void> {
    if (this.leaving) return Promise.resolve();
    if (cause) this.end(cause);
    else if (this.pending.size + this.deriving > 0) this.end(leftWithCallsPending(this.rank));
    this.send({ $case: "detach", detach: { rank: this.rank } });
    return new Promise((resolve) => {
      this.leaving = resolve;
      this.handler.unavailable();
      this.finishLeaving();
    });
  }

  /**
   * Asks the engine what the group is waiting for, and refreshes a direct rank's call records. Resolves with undefined
   * if the engine is gone or the rank is idle.
   */
  inspect(): Promise<Inspection | undefined> {
    if (!this.available || (this.pending.size + this.deriving === 0 && !this.admitted))
      return Promise.resolve(undefined);
    return new Promise((resolve) => {
      if (this.inspections.push(resolve) > 1) return;
      this.send({ $case: "inspect", inspect: { rank: this.rank } });
      if (this.admitted) this.unreported = setTimeout(() => this.endInspections(), REPORT_MS).unref();
    });
  }

  frame(body: Body): void {
    if (body.$case === "complete") {
      const { ticket, output, length, error } = body.complete;
      const call = this.pending.get(ticket);
      // Throw while the call is still pending: that closes the link, which then fails the call.
      if (call && !error && Math.max(output.length, length) > call.room) throw new RangeError("too long a result");
      if (!this.pending.delete(ticket)) this.refusals.delete(ticket);
      if (call) this.settle(call, body.complete, false);
      this.finishLeaving();
    } else if (body.$case === "attached") {
      this.onAttached?.(body.attached.error);
    } else if (body.$case === "inspection") {
      this.endInspections(body.inspection);
    } else if (body.$case === "admissionReply") {
      this.admitted = body.admissionReply.admitted;
      if (this.admitted) this.whyNotDirect = "";
      this.admission?.(this.admitted);
    } else if (body.$case === "directCalls") {
      clearTimeout(this.unreported);
      this.recorder.learn(body.directCalls);
    } else if (body.$case === "end") {
      if (!body.end.error) throw new RangeError("a group ended without a cause");
      this.learn(body.end.error);
    }
  }

  closed({ reason, fenced }: CloseInfo): void {
    const error = this.handler.lossOfEngine(reason);
    this.learn(error);
    this.onAttached?.(error);
    this.handler.unavailable();
    this.admission?.();
    this.endInspections();
    this.failPending(error, !fenced);
  }

  send(body: Body): void {
    this.port.link.send({ group: this.table.id, body });
  }

  private learn(error: Failure): void {
    if (this.error) return;
    this.error = error;
    this.ending?.resolve(error);
    this.handler.ended();
  }

  private endInspections(inspection?: Inspection): void {
    clearTimeout(this.unreported);
    for (const resolve of this.inspections.splice(0)) resolve(inspection);
  }

  private settle({ entry, answer }: Pending, complete: Complete, unfenced: boolean): void {
    this.recorder.end(entry, complete.error);
    answer(complete, unfenced);
  }

  private failPending(error: Failure, unfenced: boolean): void {
    const calls = [...this.pending.values()];
    this.pending.clear();
    for (const call of calls) this.settle(call, Complete.create({ error }), unfenced);
    this.finishLeaving();
  }

  private finishLeaving(): void {
    if (!this.leaving || this.pending.size > 0) return;
    this.endInspections();
    this.admission?.();
    this.ending?.resolve();
    this.onAttached?.(toFailure(leftWithCallsPending(this.rank)));
    this.port.remove(this.table.id, this.rank);
    this.port.ranks--;
    this.handler.left();
    this.leaving();
  }
}
