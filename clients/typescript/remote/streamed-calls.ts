// Calls from another machine. Each call is sent after its upload, in the order in which the calls were started.
import { Call, type CallResult, type Collective, type Failure, type Split } from "../../../common/api.js";
import { isPointToPoint } from "../../../common/calls/collectives.js";
import { toFailure, type OfframpError } from "../../../common/errors.js";
import { accessOf, type PendingAccesses } from "../access.js";
import type { Arguments } from "../arguments.js";
import { Calls, checkNotFired, type GroupRank } from "../calls.js";
import { CallBuffers } from "./call-buffers.js";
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
    private readonly accesses: PendingAccesses,
  ) {
    super(session, member);
  }

  split(split: Omit<Split, "sequence">, signal: AbortSignal | undefined): Promise<Answer> {
    return this.inOrder(() =>
      this.session.ask({ $case: "split", split: { ...split, sequence: this.sequence++ } }, { signal }),
    );
  }

  protected async start(args: Arguments, signal: AbortSignal | undefined): Promise<CallResult> {
    const { collective } = args.call;
    const access = accessOf(args, this.rank, this.size);
    const buffers = new CallBuffers(this.memory, args, access.reads !== undefined);
    let uploading: Promise<void> | undefined;
    let done: (() => void) | undefined;
    try {
      try {
        checkNotFired(signal);
        done = this.accesses.track(access);
        uploading = buffers.upload();
      } catch (error) {
        throw this.refuse(collective, error);
      }
      const failed = (error: unknown): OfframpError => {
        this.tellRefusal(collective, toFailure(error));
        return this.blamed(error);
      };
      const answer = this.inOrder(
        () =>
          this.session.ask(
            { $case: "call", call: buffers.call(this.group, this.nextSequence(collective)) },
            { signal },
          ),
        uploading && { ready: uploading, failed },
      );
      const { result } = expect("result", await answer);
      await buffers.download(result);
      return result;
    } finally {
      done?.();
      buffers.release();
    }
  }

  protected sendRefusal(collective: Collective, refusal: Failure): void {
    void this.inOrder(() => Promise.resolve(this.tellRefusal(collective, refusal)));
  }

  private nextSequence(collective: Collective): number {
    return isPointToPoint(collective) ? 0 : this.sequence++;
  }

  private tellRefusal(collective: Collective, refusal: Failure): void {
    const call = Call.create({ group: this.group, sequence: this.nextSequence(collective), collective, refusal });
    this.session.tell({ $case: "call", call });
  }

  /**
   * Sends after every earlier request has been sent and `ready` has resolved. With nothing to wait for, it sends at
   * once.
   */
  private inOrder<Value>(
    send: () => Promise<Value>,
    wait?: { ready: Promise<void>; failed: (error: unknown) => OfframpError },
  ): Promise<Value> {
    if (!this.backlog && !wait) return send();
    // The answer is wrapped in an object, so that the next request waits only until this one is sent.
    const sent = Promise.allSettled([this.backlog, wait?.ready]).then(([, ready]) => ({
      answer: ready.status === "fulfilled" ? send() : Promise.reject(wait!.failed(ready.reason)),
    }));
    const backlog: Promise<unknown> = (this.backlog = sent.then(
      () => this.backlog === backlog && (this.backlog = undefined),
    ));
    return sent.then(({ answer }) => answer);
  }
}
