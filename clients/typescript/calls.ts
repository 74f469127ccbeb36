// One membership's calls: it numbers them and keeps them in order.
import { Call, Collective, Side, type CallResult } from "../../proto/api.js";
import { isPointToPoint } from "../../proto/elements.js";
import { OfframpError, asOfframpError, toFailure } from "../../proto/errors.js";
import { accessOf, type Uses } from "./access.js";
import type { Arguments } from "./arguments.js";
import { Cargo } from "./cargo.js";
import type { Memory } from "./memory.js";
import { expect, type Answer, type Request, type Session } from "./session.js";
import type * as Api from "./types.js";

/** What the groups of one client share. */
export interface Connection {
  readonly session: Session;
  readonly memory: Memory;
  readonly uses: Uses;
  readonly groups: Set<{ leave(): Promise<void> }>;
  /** Whoever holds plans that the caller never asked for. */
  readonly repeats: Set<{ forget(memory: ArrayBufferLike): void }>;
}

export const sideOf = (side: Side): Api.Side => (side === Side.DPU ? "dpu" : "host");

export const resultOf = ({ executedOn, algorithm }: CallResult): Api.CallResult => ({
  executedOn: sideOf(executedOn),
  algorithm,
});

export function checkNotFired(signal: AbortSignal | undefined): void {
  if (signal?.aborted)
    throw new OfframpError("CANCELLED", "the signal had fired before the call", { cause: signal.reason });
}

export class Calls {
  readonly session: Session;
  left = false;
  private sequence = 0;
  /** Settles once every earlier request has been sent. Only streamed uploads ever leave one behind. */
  private backlog: Promise<unknown> | undefined;

  constructor(
    private readonly connection: Connection,
    readonly group: number,
    private readonly rank: number,
    private readonly size: number,
  ) {
    this.session = connection.session;
  }

  checkMember(): void {
    if (this.session.error) throw this.session.error;
    if (this.left) throw new OfframpError("FAILED_PRECONDITION", "this rank has left the group");
  }

  /** `lasting`: for a plan. The caller releases it. */
  cargoOf(args: Arguments, lasting: boolean): Cargo {
    return new Cargo(this.connection.memory, args, accessOf(args, this.rank, this.size), lasting);
  }

  /** `request` makes what starts the call, given its number. */
  async run(
    collective: Collective,
    cargo: Cargo,
    request: (sequence: number) => Request,
    signal?: AbortSignal,
  ): Promise<CallResult> {
    let uploading: Promise<void> | undefined;
    let done: (() => void) | undefined;
    try {
      checkNotFired(signal);
      done = this.connection.uses.claim(cargo.access);
      uploading = cargo.upload();
    } catch (error) {
      done?.();
      throw this.refuse(collective, error);
    }
    try {
      const answer = this.inTurn(
        () => this.session.ask(request(this.take(collective)), { signal, bytes: cargo.bytes, fence: cargo.fence }),
        uploading && { ready: uploading, failed: (error) => this.sendRefusal(collective, error) },
      );
      const { result } = expect("result", await answer);
      const downloading = cargo.download(result);
      if (downloading) await downloading;
      return result;
    } finally {
      done();
    }
  }

  /** For a collective that carries no buffer. */
  ask(request: (sequence: number) => Request, signal?: AbortSignal): Promise<Answer> {
    return this.inTurn(() => this.session.ask(request(this.sequence++), { signal }));
  }

  /** A collective that this rank cannot make still takes its turn, so that it fails on all. Returns what to throw. */
  refuse(collective: Collective, thrown: unknown): OfframpError {
    void this.inTurn(() => Promise.resolve(this.sendRefusal(collective, thrown)));
    return this.blamed(thrown);
  }

  private take(collective: Collective): number {
    return isPointToPoint(collective) ? 0 : this.sequence++;
  }

  private blamed(thrown: unknown): OfframpError {
    const { code, message, cause } = asOfframpError(thrown);
    return new OfframpError(code, message, { ranks: [this.rank], ...(cause !== undefined && { cause }) });
  }

  private sendRefusal(collective: Collective, thrown: unknown): OfframpError {
    const call = Call.create({
      group: this.group,
      sequence: this.take(collective),
      collective,
      refusal: toFailure(thrown),
    });
    this.session.tell({ $case: "call", call });
    return this.blamed(thrown);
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
