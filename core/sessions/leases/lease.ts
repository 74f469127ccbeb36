// The agent's state for a rank that makes unary calls. The rank has no open stream, so a timer decides when it has
// gone. The lease keeps the last call's input and result, in order to recognise and answer a retry.
import { Join, type CallRequest } from "../../../common/api.js";
import { OfframpError, fromFailure, nameRanks } from "../../../common/errors.js";
import { DEFAULT_LEASE_SECONDS } from "../../../common/limits.js";
import type { Caller, SessionServices } from "../session.js";
import { LeaseSession } from "./lease-session.js";
import type { LeasedCall } from "./leased-call.js";
import { termsOf } from "./request.js";

interface Group {
  /** The group's number in the session, which is also the id of its Join request. */
  readonly number: number;
  readonly terms: string;
  joined: boolean;
  /** Set as soon as this rank aborts the group, before the engine confirms it. */
  aborted?: OfframpError;
  /** Whether the rank has been told to start again. If so, its next call 0 is not a retry. */
  toldToRestart?: boolean;
  last: LeasedCall;
}

const START_AGAIN = "to start again, every rank calls with sequence 0";

export class Lease {
  readonly session: LeaseSession;
  seconds = DEFAULT_LEASE_SECONDS;
  private group: Group | undefined;
  private rpcs = 0;
  private expiry: NodeJS.Timeout | undefined;
  private leaving: Promise<void> | undefined;
  /** Resolves once the rank has left all its earlier groups. */
  private left: Promise<void> = Promise.resolve();
  /** Whether a silent DPU may still access the rank's shared memory. */
  unfenced = false;

  constructor(
    private readonly caller: Caller,
    private readonly key: { group: string; job: string; rank: number },
    private readonly services: SessionServices,
    private readonly ended: (left: Promise<void>) => void,
  ) {
    // The pid is 0, because each call may come from a different process.
    this.session = new LeaseSession({ user: caller.user, pid: 0 }, services);
  }

  /** The lease does not expire, and its memory stays, until the matching `exit`. */
  enter(): void {
    this.rpcs++;
    clearTimeout(this.expiry);
  }

  exit(): void {
    if (--this.rpcs > 0) return;
    if (this.leaving) return void this.leaving.then(() => this.session.session.close("its lease ended"));
    if (!this.group && !this.session.hasFiles) return void this.end("it left");
    const expire = (): void => void this.end(`its lease expired after ${this.seconds} s with no call open`);
    this.expiry = setTimeout(expire, 1000 * this.seconds).unref();
  }

  /** Resolves when the rank has left its group. */
  end(reason: string): Promise<void> {
    if (this.leaving) return this.leaving;
    this.enter();
    this.leaveGroup(reason);
    this.ended((this.leaving = this.left));
    this.exit();
    return this.leaving;
  }

  /** If `call` is a retry, returns the original call. Otherwise starts `call` and returns it. */
  admit(call: LeasedCall): LeasedCall {
    if (this.leaving) throw this.refusal("ABORTED", "left the group while this call was being sent");
    const { request } = call.checked;
    const { group } = this;
    if (!group) {
      if (!request.sequence) return this.join(call);
      const cause = "is not in the group: its lease has expired, or it has left or never joined";
      throw this.refusal("NOT_FOUND", `${cause}; ${START_AGAIN}`);
    }
    const { last } = group;
    const asked = request.sequence ?? last.sequence;
    const sameTerms = termsOf(request) === group.terms;
    const isRepeat = sameTerms && asked === last.sequence && call.equals(last);
    const failure = this.failureOf(group);
    if (request.sequence === 0 && failure && last.outcome && (last.error || group.toldToRestart || !isRepeat))
      return this.join(call);
    if (isRepeat && (request.sequence !== undefined || !last.answered)) return last;
    if (!last.outcome) return this.replace(group, call);
    group.toldToRestart = failure !== undefined;
    if (failure) throw withRemedy(failure);
    if (!sameTerms)
      throw this.refusal("MISMATCH", `joined with ${group.terms}, and now has ${termsOf(request)}; ${LEAVE}`);
    const next = last.sequence + 1;
    if (isRepeat) {
      const remedy = `set sequence to ${last.sequence} to get its outcome again, or to ${next} for a new call`;
      throw this.refusal("FAILED_PRECONDITION", `has just made this very call; ${remedy}`);
    }
    if ((request.sequence ?? next) !== next) {
      const made = asked === last.sequence ? `has made call ${asked} with another request` : `sent call ${asked}`;
      throw this.refusal("FAILED_PRECONDITION", `${made}, and its next is ${next}; to count from 0 again, ${LEAVE}`);
    }
    call.sequence = next;
    this.remember(group, call);
    void call.start(group.number);
    return call;
  }

  /** If `call` is still running, ends its group or its join. The call then fails with `reason`. */
  abandon(call: LeasedCall, reason: string): void {
    const { group } = this;
    if (group?.last !== call || call.outcome) return;
    if (group.joined) this.abort(group, reason);
    else this.leaveGroup(reason);
  }

  /** Adds the remedy to an error, if the group has ended. */
  explain(error: OfframpError): OfframpError {
    return this.group && this.failureOf(this.group) ? withRemedy(error) : error;
  }

  /** The ranks that the current call or join is waiting for. */
  async awaited(): Promise<number[]> {
    const { group, key, caller } = this;
    if (!group?.joined) return this.services.groups.awaitedInJoin({ user: caller.user, job: key.job, name: key.group });
    return (await this.session.session.memberships.peek(group.number)?.inspect())?.awaitedRanks ?? [];
  }

  /** Replaces a first call that has not started and has no RPC waiting. No other rank has seen that call. */
  private replace(group: Group, call: LeasedCall): LeasedCall {
    const { request } = call.checked;
    const { last } = group;
    if (last.started || last.waiters.size > 0 || request.sequence) {
      const remedy = "send the same request again to wait for it, or call Leave";
      throw this.refusal("FAILED_PRECONDITION", `has not finished call ${last.sequence}; ${remedy}`);
    }
    if (termsOf(request) !== group.terms) return this.join(call);
    this.remember(group, call);
    return call;
  }

  private join(call: LeasedCall): LeasedCall {
    this.leaveGroup("it joined again");
    const { session } = this;
    const { request } = call.checked;
    const group: Group = { number: session.newNumber(), terms: termsOf(request), joined: false, last: call };
    this.group = group;
    call.hold();
    void session.send({ $case: "join", join: joinOf(request, group.number) }, group.number).then(({ body }) => {
      if (this.group !== group) return;
      if (body?.$case !== "error") {
        group.joined = true;
        return void group.last.start(group.number);
      }
      this.group = undefined;
      group.last.settle({ error: fromFailure(body.error) });
      group.last.drop();
    });
    return call;
  }

  private remember(group: Group, call: LeasedCall): void {
    call.hold();
    group.last.drop();
    group.last = call;
  }

  private abort(group: Group, reason: string): void {
    const { rank } = this.key;
    group.aborted ??= new OfframpError("ABORTED", `rank ${rank} aborted the group: ${reason}`, { ranks: [rank] });
    void this.session.send({ $case: "abort", abort: { group: group.number, reason } });
  }

  private leaveGroup(reason: string): void {
    const { group, session } = this;
    if (!group) return;
    this.group = undefined;
    const { last, number, joined } = group;
    if (!joined) {
      void session.send({ $case: "cancel", cancel: { request: number } });
      last.settle({ error: this.refusal("ABORTED", `gave up joining: ${reason}`) });
    } else if (!last.outcome) {
      this.abort(group, reason);
    }
    last.drop();
    this.left = Promise.all([this.left, session.send({ $case: "leave", leave: { group: number } })]).then(() => {
      this.unfenced ||= last.unfenced && last.checked.form === "shared";
    });
  }

  /**
   * Why collectives on the group can no longer succeed. A rank that leaves cleanly does not end the group, so the last
   * call's error is checked too.
   */
  private failureOf({ number, aborted, last }: Group): OfframpError | undefined {
    const failure = this.session.session.memberships.peek(number)?.error;
    if (failure) return fromFailure(failure);
    return last.error?.code === "PEER_LOST" ? last.error : aborted;
  }

  private refusal(code: OfframpError["code"], what: string): OfframpError {
    const ranks = [this.key.rank];
    return new OfframpError(code, `${nameRanks(ranks)} of group ${JSON.stringify(this.key.group)} ${what}`, { ranks });
  }
}

const LEAVE = "call Leave on every rank, or use another group name";

const joinOf = ({ group: name, rank, size, job, rendezvous, placement }: CallRequest, group: number): Join =>
  Join.create({ group, name, rank, size, job, rendezvous, placement, compact: true });

function withRemedy({ code, message, ranks }: OfframpError): OfframpError {
  const lease = code === "PEER_LOST" ? "a rank also leaves when its lease expires; " : "";
  return new OfframpError(code, `${message}; ${lease}${START_AGAIN}`, { ranks });
}
