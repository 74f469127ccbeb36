// The base class for one rank's calls in one group. local/ and remote/ each have a subclass.
import { Side, type CallResult, type Collective, type Failure, type Split } from "../../common/api.js";
import { OfframpError, asOfframpError, toFailure } from "../../common/errors.js";
import type { Arguments } from "./arguments.js";
import type { Memory } from "./memory.js";
import type { Answer, Session } from "./session.js";
import type * as Api from "./types.js";

/** A rank in a group. `group` is the group's number within the session. */
export interface GroupRank {
  readonly group: number;
  readonly rank: number;
  readonly size: number;
}

/** What the groups of one client share. */
export interface Connection {
  readonly session: Session;
  readonly memory: Memory;
  readonly groups: Set<{ leave(): Promise<void> }>;
  callsOf(member: GroupRank): Calls;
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

export abstract class Calls implements GroupRank {
  readonly group: number;
  readonly rank: number;
  readonly size: number;
  abstract readonly whyNotDirect: string | undefined;
  private left = false;
  private running = 0;
  private onDrained: (() => void) | undefined;

  constructor(
    readonly session: Session,
    member: GroupRank,
  ) {
    ({ group: this.group, rank: this.rank, size: this.size } = member);
  }

  checkMember(): void {
    if (this.session.error) throw this.session.error;
    if (this.left) throw new OfframpError("FAILED_PRECONDITION", "this rank has left the group");
  }

  async run(args: Arguments, signal: AbortSignal | undefined): Promise<CallResult> {
    this.running++;
    try {
      return await this.start(args, signal);
    } finally {
      if (--this.running === 0) this.onDrained?.();
    }
  }

  /** Rejects further calls, and resolves once the pending calls have settled. */
  leave(): Promise<void> {
    this.left = true;
    return new Promise((resolve) => (this.running === 0 ? resolve() : (this.onDrained = resolve)));
  }

  /**
   * Sends a refusal, which takes a sequence number so that the collective fails on every rank. Returns the error to
   * throw.
   */
  refuse(collective: Collective, thrown: unknown): OfframpError {
    if (!this.left) this.sendRefusal(collective, toFailure(thrown));
    return this.blamed(thrown);
  }

  abstract split(split: Omit<Split, "sequence">, signal: AbortSignal | undefined): Promise<Answer>;
  /** Sends a refusal if the call cannot start. */
  protected abstract start(args: Arguments, signal: AbortSignal | undefined): Promise<CallResult>;
  protected abstract sendRefusal(collective: Collective, refusal: Failure): void;

  protected blamed(thrown: unknown): OfframpError {
    const { code, message, cause } = asOfframpError(thrown);
    return new OfframpError(code, message, { ranks: [this.rank], ...(cause !== undefined && { cause }) });
  }
}
