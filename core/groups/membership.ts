// One rank of one group, at the agent that holds its session. It moves no data: it keeps the
// rank's calls in order, forwards them to the engine, and answers them itself only if the engine is gone.
import { ErrorCode, type Failure, type Side } from "../../proto/api.js";
import { isPointToPoint } from "../../proto/elements.js";
import { OfframpError, fromFailure, nameRanks, toFailure } from "../../proto/errors.js";
import { Complete, Submit, type Frame, type Inspection, type Table } from "../../proto/internal.js";
import { MAX_CALLS_IN_FLIGHT } from "../../proto/limits.js";
import { describeAgent } from "../engine/peers.js";
import type { Closure } from "../links/link.js";
import type { EnginePort, PortUser } from "./engine-port.js";
import type { CallSummary, Entry, Recorder } from "./recorder.js";

/** A refused call is answered at once, but stays with the engine until the other ranks reach it. */
const MAX_UNSETTLED_REFUSALS = 4 * MAX_CALLS_IN_FLIGHT;

/** What a rank asked for when it joined. Its subgroups inherit all but the name. */
export interface Terms {
  readonly user: string;
  readonly pid: number;
  readonly job: string;
  readonly name: string;
  readonly timeoutMs: number;
  readonly reproducible: boolean;
}

/** `unfenced`: the engine fell silent, and may yet write to the call's memory. */
export type Answer = (complete: Complete, unfenced: boolean) => void;

/** A call that a relay has already sent. `began` is by `performance.now`. */
export interface Relayed {
  readonly ticket: number;
  readonly began: number;
}

export interface MembershipHandler {
  ended(): void;
  left(): void;
}

interface Pending {
  /** Unset for a send or a receive. */
  readonly sequence: number | undefined;
  /** The bytes of its output. */
  readonly room: number;
  readonly entry: Entry;
  readonly answer: Answer;
}

type Body = NonNullable<Frame["body"]>;

const roomIn = (output: Submit["output"]): number =>
  output?.$case === "outputSpan" ? output.outputSpan.length : (output?.outputLength ?? 0);

export class Membership implements PortUser {
  /** The number that the next collective must carry. */
  nextSequence = 0;
  /** Why the group ended, once this agent knows. */
  error: Failure | undefined;
  /** Set while a relay may be making this rank's calls. Nothing here is up to date until it has been called. */
  recall: (() => void) | undefined;
  /** The ranks of the group that a shrink has put this one in. Until `formed`, it is unknown whether that group exists. */
  successor: { readonly ranks: number[]; formed: boolean } | undefined;
  /** Set if the shrink that gave it this seat failed. */
  mayRetryShrink = false;
  private tickets = 0;
  private readonly pending = new Map<number, Pending>();
  /** Their sequence numbers, by ticket. */
  private readonly refusals = new Map<number, number>();
  private attached: ((error?: Failure) => void) | undefined;
  private readonly inspections: ((inspection?: Inspection) => void)[] = [];
  private leaving: (() => void) | undefined;

  constructor(
    readonly terms: Terms,
    readonly table: Table,
    readonly rank: number,
    readonly port: EnginePort,
    readonly recorder: Recorder,
    private readonly handler: MembershipHandler,
  ) {}

  get size(): number {
    return this.table.seats.length;
  }

  get executedOn(): Side {
    return this.table.agents[this.table.seats[this.rank]!.engine]!.side;
  }

  /** A rank whose engine is gone is lost to its group, even though its process lives. */
  get lost(): boolean {
    return this.port.link.closure !== undefined;
  }

  /** Whether it can still take part in a split or a shrink. */
  get available(): boolean {
    return !this.lost && !this.leaving && !this.successor?.formed;
  }

  /** Whether the rank may go on in another group, and so counts towards this one's quorum even once it has left. */
  get keepsVote(): boolean {
    return this.successor !== undefined || this.mayRetryShrink;
  }

  /** Resolves once the engine is ready for calls. The engine's own deadlines, or its silence, bound the wait. */
  attach(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.attached = (error) => (error ? reject(fromFailure(error)) : resolve());
      this.port.add(this.table.id, this.rank, this);
      if (this.port.link.closure) this.closed(this.port.link.closure);
      else this.send({ $case: "attach", attach: { table: this.table, rank: this.rank } });
    });
  }

  /** Throws what should refuse the call. */
  checkTurn(sequence: number | undefined): void {
    if (sequence !== undefined && sequence !== this.nextSequence) {
      throw new OfframpError(
        "INVALID_ARGUMENT",
        `the call's sequence is ${sequence}, and should be ${this.nextSequence}`,
      );
    }
    if (this.pending.size >= MAX_CALLS_IN_FLIGHT) {
      const message = `a rank may have ${MAX_CALLS_IN_FLIGHT} calls in flight on a group; wait for some before starting more`;
      throw new OfframpError("RESOURCE_EXHAUSTED", message);
    }
  }

  /** Fills in the call's ticket and sequence. */
  submit(submit: Submit, summary: CallSummary, answer: Answer, relayed?: Relayed): void {
    const sequence = isPointToPoint(summary.collective) ? undefined : this.nextSequence++;
    submit.ticket = relayed?.ticket ?? this.tickets++;
    submit.sequence = sequence ?? 0;
    this.pending.set(submit.ticket, {
      sequence,
      room: roomIn(submit.output),
      entry: this.recorder.begin(summary, relayed?.began),
      answer,
    });
    if (relayed) return;
    if (this.lost) this.failPending(this.error!, false);
    else this.send({ $case: "submit", submit });
  }

  /** Enters a collective that a relay saw through. */
  enter(summary: CallSummary, began: number, ended: number): void {
    this.nextSequence++;
    this.recorder.end(this.recorder.begin(summary, began), undefined, ended);
  }

  /** A refused collective still takes its turn, so that it fails on every rank and the next one matches. */
  refuse(refusal: Failure, summary: CallSummary): void {
    this.recorder.end(this.recorder.begin({ ...summary, sequence: this.nextSequence }), refusal);
    if (isPointToPoint(summary.collective)) return;
    const sequence = this.nextSequence++;
    if (this.lost) return;
    if (this.refusals.size >= MAX_UNSETTLED_REFUSALS) {
      const message = `rank ${this.rank} is ${MAX_UNSETTLED_REFUSALS} refused calls ahead of the others: ${refusal.message}`;
      return this.end(new OfframpError("RESOURCE_EXHAUSTED", message, { ranks: [this.rank] }));
    }
    const ticket = this.tickets++;
    this.refusals.set(ticket, sequence);
    const claim = { rank: this.rank, refusal };
    this.send({ $case: "submit", submit: Submit.create({ ticket, sequence, claim, timeoutMs: this.terms.timeoutMs }) });
  }

  /** Ends the group on every rank, sparing the calls that this one has already seen finish. */
  end(error: OfframpError): void {
    this.recall?.();
    const unfinished = [...this.pending.values()].flatMap(({ sequence }) => sequence ?? []);
    // If the rank merely exits after a refusal, the others are better off hearing of the refusal.
    if (error.code !== "PEER_LOST") unfinished.push(...this.refusals.values());
    const fromSequence = Math.min(this.nextSequence, ...unfinished);
    this.send({ $case: "end", end: { error: toFailure(error), fromSequence, attendance: [] } });
  }

  /** Resolves once pending calls have been answered. With a `cause`, the rank did not leave in good order. */
  leave(cause?: OfframpError): Promise<void> {
    this.recall?.();
    if (cause) this.end(cause);
    else if (this.pending.size > 0) {
      this.end(
        new OfframpError("PEER_LOST", `rank ${this.rank} left the group with calls pending`, { ranks: [this.rank] }),
      );
    }
    this.send({ $case: "detach", detach: { rank: this.rank } });
    return new Promise((resolve) => {
      this.leaving = resolve;
      this.finishLeaving();
    });
  }

  /** Whom the engine is waiting for. Nothing, if it is gone. */
  inspect(): Promise<Inspection | undefined> {
    this.recall?.();
    if (this.lost || this.leaving || this.pending.size === 0) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      if (this.inspections.push(resolve) === 1) this.send({ $case: "inspect", inspect: { rank: this.rank } });
    });
  }

  frame(body: Body): void {
    this.recall?.();
    if (body.$case === "complete") {
      const { ticket, output, length, error } = body.complete;
      const call = this.pending.get(ticket);
      // Thrown while the call is still pending, so that the link's closing answers it.
      if (call && !error && Math.max(output.length, length) > call.room) throw new RangeError("too long a result");
      if (!this.pending.delete(ticket)) this.refusals.delete(ticket);
      if (call) this.settle(call, body.complete, false);
      this.finishLeaving();
    } else if (body.$case === "attached") {
      this.attached?.(body.attached.error);
    } else if (body.$case === "inspection") {
      for (const resolve of this.inspections.splice(0)) resolve(body.inspection);
    } else if (body.$case === "end") {
      if (!body.end.error) throw new RangeError("a group ended without a cause");
      this.learn(body.end.error);
    }
  }

  closed({ reason, fenced }: Closure): void {
    this.recall?.();
    const { seats, agents } = this.table;
    const { engine } = seats[this.rank]!;
    const ranks = seats.flatMap((seat, rank) => (seat.engine === engine ? [rank] : []));
    const message = `lost ${nameRanks(ranks)} with ${describeAgent(agents[engine]!)}: ${reason}`;
    const error = { code: ErrorCode.PEER_LOST, message, ranks };
    this.learn(error);
    this.attached?.(error);
    for (const resolve of this.inspections.splice(0)) resolve();
    this.failPending(error, !fenced);
  }

  private send(body: Body): void {
    this.port.link.send({ group: this.table.id, body });
  }

  private learn(error: Failure): void {
    if (this.error) return;
    this.error = error;
    this.handler.ended();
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
    for (const resolve of this.inspections.splice(0)) resolve();
    this.port.remove(this.table.id, this.rank);
    this.handler.left();
    this.leaving();
  }
}
