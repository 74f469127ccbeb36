// One membership's calls: it numbers them, keeps them in order, and carries their buffers there and back.
import { Call, Collective, type CallResult } from "../../proto/api.js";
import { isPointToPoint } from "../../proto/elements.js";
import { OfframpError, asOfframpError, toFailure } from "../../proto/errors.js";
import type { Arguments } from "./arguments.js";
import type { Carrier, Memory } from "./memory.js";
import { expect, type Answer, type Request, type Session } from "./session.js";

/** A call's buffers on their way. The last is the one that the agent writes. */
export class Cargo {
  private readonly carriers: Carrier[] = [];

  constructor(
    memory: Memory,
    private readonly args: Arguments,
    lasting: boolean,
  ) {
    const { call, buffer, into } = args;
    try {
      if (buffer) this.carriers.push(memory.carry(buffer, { lasting, read: call.collective !== Collective.RECEIVE }));
      if (into) this.carriers.push(memory.carry(into, { lasting, read: false }));
    } catch (error) {
      this.release(true);
      throw error;
    }
  }

  call(group: number, sequence: number): Call {
    const [buffer, into] = this.carriers;
    return { ...this.args.call, group, sequence, buffer: buffer?.operand(), into: into?.operand() };
  }

  /** Returns a promise only if there is something to wait for. */
  upload(): Promise<void> | undefined {
    this.check();
    const uploads = this.carriers.map((carrier) => carrier.upload?.()).filter((upload) => upload !== undefined);
    if (uploads.length === 0) return undefined;
    // All must be over before any is released.
    return Promise.allSettled(uploads).then(async () => void (await Promise.all(uploads)));
  }

  download(result: CallResult): void | Promise<void> {
    this.check();
    return this.carriers.at(-1)?.download?.(result);
  }

  readonly fence = (error: OfframpError): void => this.carriers.at(-1)?.fence?.(error);

  release(failed: boolean): void {
    for (const carrier of this.carriers.splice(0)) carrier.release?.(failed);
  }

  private check(): void {
    for (const carrier of this.carriers) carrier.check?.();
  }
}

export class Calls {
  private sequence = 0;
  /** Settles once every earlier request has been sent. Only streamed uploads ever leave one behind. */
  private backlog: Promise<unknown> | undefined;

  constructor(
    readonly session: Session,
    readonly memory: Memory,
    readonly group: number,
    private readonly rank: number,
  ) {}

  /** `request` makes what starts the call, given its number. */
  async run(
    collective: Collective,
    cargo: Cargo,
    request: (sequence: number) => Request,
    signal?: AbortSignal,
  ): Promise<CallResult> {
    let uploading: Promise<void> | undefined;
    try {
      if (signal?.aborted)
        throw new OfframpError("CANCELLED", "the signal had fired before the call", { cause: signal.reason });
      uploading = cargo.upload();
    } catch (error) {
      throw this.refuse(collective, error);
    }
    const answer = this.inTurn(
      () => this.session.ask(request(this.take(collective)), { signal, fence: cargo.fence }),
      uploading && { ready: uploading, failed: (error) => this.sendRefusal(collective, error) },
    );
    const { result } = expect("result", await answer);
    await cargo.download(result);
    return result;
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
