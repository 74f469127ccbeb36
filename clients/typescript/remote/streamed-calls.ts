// One membership's calls from another machine: it numbers them, and keeps them in order behind their uploads.
import { Call, type CallResult, type Collective, type Failure, type Split } from "../../../common/api.js";
import { isPointToPoint } from "../../../common/calls/elements.js";
import { toFailure, type OfframpError } from "../../../common/errors.js";
import { accessOf, type Uses } from "../access.js";
import type { Arguments } from "../arguments.js";
import { Calls, checkNotFired, type GroupRank } from "../calls.js";
import { Cargo } from "./call-buffers.js";
import { expect, type Answer, type Session } from "../session.js";
import type { StreamedMemory } from "./streamed-memory.js";

export class StreamedCalls extends Calls {
  readonly whyNotDirect = "its client is connected by address";
  private sequence = 0;
  /** Settles once every earlier request has been sent. */
  private backlog: Promise<unknown> | undefined;

  constructor(
    session: Session,
    member: GroupRank,
    private readonly memory: StreamedMemory,
    private readonly uses: Uses,
  ) {
    super(session, member);
  }

  split(split: Omit<Split, "sequence">, signal: AbortSignal | undefined): Promise<Answer> {
    return this.inTurn(() =>
      this.session.ask({ $case: "split", split: { ...split, sequence: this.sequence++ } }, { signal }),
    );
  }

  protected async start(args: Arguments, signal: AbortSignal | undefined): Promise<CallResult> {
    const { collective } = args.call;
    const access = accessOf(args, this.rank, this.size);
    const cargo = new Cargo(this.memory, args, access.reads !== undefined);
    let uploading: Promise<void> | undefined;
    let done: (() => void) | undefined;
    try {
      try {
        checkNotFired(signal);
        done = this.uses.claim(access);
        uploading = cargo.upload();
      } catch (error) {
        throw this.refuse(collective, error);
      }
      const failed = (error: unknown): OfframpError => {
        this.tellRefusal(collective, toFailure(error));
        return this.blamed(error);
      };
      const answer = this.inTurn(
        () => this.session.ask({ $case: "call", call: cargo.call(this.group, this.take(collective)) }, { signal }),
        uploading && { ready: uploading, failed },
      );
      const { result } = expect("result", await answer);
      await cargo.download(result);
      return result;
    } finally {
      done?.();
      cargo.release();
    }
  }

  protected sendRefusal(collective: Collective, refusal: Failure): void {
    void this.inTurn(() => Promise.resolve(this.tellRefusal(collective, refusal)));
  }

  private take(collective: Collective): number {
    return isPointToPoint(collective) ? 0 : this.sequence++;
  }

  private tellRefusal(collective: Collective, refusal: Failure): void {
    const call = Call.create({ group: this.group, sequence: this.take(collective), collective, refusal });
    this.session.tell({ $case: "call", call });
  }

  /** Sends at once if it can. Else after every earlier request, and once `ready`. */
  private inTurn<Value>(
    send: () => Promise<Value>,
    wait?: { ready: Promise<void>; failed: (error: unknown) => OfframpError },
  ): Promise<Value> {
    if (!this.backlog && !wait) return send();
    // Boxed, so that the next request waits for this one to be sent and not to be answered.
    const sent = Promise.allSettled([this.backlog, wait?.ready]).then(([, ready]) => ({
      answer: ready.status === "fulfilled" ? send() : Promise.reject(wait!.failed(ready.reason)),
    }));
    const backlog: Promise<unknown> = (this.backlog = sent.then(
      () => this.backlog === backlog && (this.backlog = undefined),
    ));
    return sent.then(({ answer }) => answer);
  }
}
