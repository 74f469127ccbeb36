// Calls on the agent's machine. libofframp assigns their sequence numbers and binds their arrays.
import { checked, library, type NativeClient } from "../../../core/native/client.js";
import { Collective, type CallResult, type Failure, type Split } from "../../../common/api.js";
import { elementBytes } from "../../../common/calls/datatypes.js";
import { accessOf, type PendingAccesses } from "../access.js";
import { checkIntact, checkShape, type Arguments } from "../arguments.js";
import { Calls, checkNotFired, type GroupRank } from "../calls.js";
import { expect, type Answer, type Session } from "../session.js";

/** A resizable buffer loses its pages when it shrinks, even while a call holds it, so the DPU gets a copy. */
const needsCopy = (bytes: Uint8Array | undefined): bytes is Uint8Array =>
  bytes !== undefined && ((bytes.buffer as { resizable?: boolean }).resizable || !library().keepsMemory);

export class LibraryCalls extends Calls {
  readonly whyNotDirect: string | undefined;

  constructor(
    session: Session,
    member: GroupRank,
    private readonly native: NativeClient,
    /** Tracks the arrays that the library sees only as copies. */
    private readonly accesses: PendingAccesses,
  ) {
    super(session, member);
    this.whyNotDirect = native.whyNotDirect(member.group);
  }

  split(split: Omit<Split, "sequence">, signal: AbortSignal | undefined): Promise<Answer> {
    return this.session.ask({ $case: "split", split: { ...split, sequence: 0 } }, { signal });
  }

  protected async start(args: Arguments, signal: AbortSignal | undefined): Promise<CallResult> {
    let { call, buffer, into } = args;
    let done: (() => void) | undefined;
    try {
      checkNotFired(signal);
      checkIntact(args);
      call = this.checkedCall(args);
      if (needsCopy(buffer) || needsCopy(into)) done = this.accesses.track(accessOf(args, this.rank, this.size));
      if (needsCopy(buffer)) buffer = buffer.slice();
      if (needsCopy(into)) into = new Uint8Array(into.length);
    } catch (error) {
      done?.();
      throw this.refuse(call.collective, error);
    }
    try {
      const send = (id: number): void =>
        checked(() => this.native.start(id, this.group, call, elementBytes(call.type), buffer, into));
      const { result } = expect("result", await this.session.track(send, { signal }));
      checkIntact(args);
      const [written, target] = [into ?? buffer, args.into ?? args.buffer];
      if (written !== target)
        target!.set(written!.subarray(result.offset, result.offset + result.length), result.offset);
      return result;
    } finally {
      done?.();
    }
  }

  protected sendRefusal(collective: Collective, { code, message }: Failure): void {
    this.native.refuse(this.group, collective, code, message);
  }

  /** Some invalid calls cannot be expressed as an offramp_call, so the agent's checks are run on them here. */
  private checkedCall(args: Arguments): Arguments["call"] {
    const { call, buffer, into } = args;
    const width = elementBytes(call.type);
    const fits = (counts: number[]): boolean => counts.length === 0 || counts.length === this.size;
    const whole = (buffer?.length ?? 0) % width === 0 && (into?.length ?? 0) % width === 0;
    const addressed = call.collective !== Collective.SEND || call.root !== undefined;
    if (whole && addressed && fits(call.counts) && fits(call.receiveCounts)) return call;
    checkShape(args, this);
    // Away from the root, only this rank's own count matters, and that has been checked.
    return { ...call, counts: [] };
  }
}
