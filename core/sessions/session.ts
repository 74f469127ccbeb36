// One client's session with its agent. The gRPC server and the lane server both pass their requests to this class.
import {
  Allocated,
  Call,
  type Admit,
  type Allocate,
  type Joined,
  type SessionRequest,
  type SessionResponse,
} from "../../common/api.js";
import { isPointToPoint } from "../../common/calls/collectives.js";
import { OfframpError, asOfframpError, toFailure } from "../../common/errors.js";
import { MAX_TEXT_LENGTH } from "../../common/limits.js";
import { cancellation } from "../../common/calls/start-rules.js";
import type { Groups } from "../groups/groups.js";
import type { Membership } from "../groups/membership.js";
import type { Log } from "../platform/log.js";
import type { Accounts } from "./accounts.js";
import { CheckedCall, summaryOf } from "./call.js";
import { DirectLanes } from "./direct.js";
import { HeldRequests, type Held } from "./held.js";
import { PendingCreations } from "./pending-creations.js";
import { Memberships } from "./memberships.js";
import { groupOf, type Request } from "./dependencies.js";
import { Origins } from "./one-sided/origins.js";
import type { JoinThrottle } from "./join-throttle.js";
import { Pinning } from "./pinning.js";
import { Plans } from "./plans.js";
import type { PoolCalls } from "./pool-calls.js";
import { Segments, checkLocal, type Tokens } from "./segments.js";

/** A connection stops reading requests while this many bytes of responses are unsent. */
export const MAX_BACKLOG_BYTES = 64 * 2 ** 20;

/** The services that all sessions of an agent share. */
export interface SessionServices {
  readonly groups: Groups;
  readonly accounts: Accounts;
  readonly tokens: Tokens;
  readonly throttle: JoinThrottle;
  poolCalls(user: string, segments: Segments): PoolCalls;
  readonly lane: string;
  readonly silenceSeconds: number;
  readonly log: Log;
}

export interface Caller {
  readonly user: string;
  readonly pid: number;
  /** Unset on another machine. */
  readonly uid?: number;
}

export interface SessionConnection {
  /** Must not close `descriptor`. Must copy the bytes of a Read at once, because they are a view of the segment. */
  respond(response: SessionResponse, descriptor?: number): void;
  /** The session's `stalled` has changed. */
  stallChanged(): void;
  /** Present only on a connection that can pass descriptors. */
  claimDescriptor?(): number | undefined;
}

const NO_CALL = Call.create();

type Answer = SessionResponse["body"];

export class Session {
  readonly segments: Segments;
  readonly memberships: Memberships;
  private readonly plans = new Plans();
  private readonly direct: DirectLanes;
  private readonly origins: Origins;
  private readonly pinning: Pinning;
  private pool: PoolCalls | undefined;
  private readonly held = new HeldRequests();
  private readonly creations = new PendingCreations();
  /** A cancel function for each request that has not been answered, by id. */
  private readonly pending = new Map<number, (reason: OfframpError) => void>();
  private readonly refund: () => void;
  private closed = false;

  /** Throws if the user has too many sessions. */
  constructor(
    private readonly caller: Caller,
    private readonly services: SessionServices,
    private readonly connection: SessionConnection,
  ) {
    const { accounts, groups, tokens } = services;
    this.refund = accounts.charge(caller.user, "sessions");
    this.segments = new Segments(caller.user, accounts, tokens);
    this.memberships = new Memberships(caller, groups, accounts, services.throttle);
    this.direct = new DirectLanes(caller, this.memberships, accounts.limits.calls);
    this.origins = new Origins(this.memberships, this.segments, accounts);
    this.pinning = new Pinning(this.memberships, this.segments, this.plans);
  }

  get idle(): boolean {
    return this.pending.size === 0;
  }

  /** Whether so many requests are held that the connection must stop reading. */
  get stalled(): boolean {
    return this.held.full;
  }

  /** Throws only if the client has broken the protocol, and the session must close. */
  handle(request: SessionRequest): void {
    const { id, body } = request;
    if (this.closed) return;
    if (this.pending.has(id))
      throw new OfframpError("INVALID_ARGUMENT", `request ${id} is pending, and its id came again`);
    const arrival = { request, descriptor: body?.$case === "share" ? this.connection.claimDescriptor?.() : undefined };
    const join = body?.$case === "abort" ? this.creations.creatorOf(body.abort.group) : undefined;
    if (join !== undefined) {
      this.pending.get(join)?.(new OfframpError("ABORTED", "this rank aborted the group as it formed"));
      return this.answer(id, undefined);
    }
    if (!body || (this.held.empty ? !this.mustWait(body) : this.overtakes(body))) return this.attempt(arrival);
    const [group, kind] = [groupOf(body), body.$case];
    this.pending.set(id, (reason) => this.cancelHeld(kind, group!, reason));
    this.held.add(arrival);
    if (body.$case === "cancel") this.perform(body);
    if (this.stalled) this.connection.stallChanged();
  }

  /** The other ranks of the session's groups get `reason` in their errors. */
  close(reason: string): void {
    if (this.closed) return;
    this.closed = true;
    this.memberships.close(reason);
    for (const cancel of this.pending.values()) cancel(new OfframpError("PEER_LOST", reason));
    this.direct.close();
    this.held.close();
    this.origins.close(reason);
    this.pool?.close();
    this.segments.close();
    this.refund();
  }

  /**
   * Whether a request may run ahead of the held ones. A Join may, because a held request may depend on it. A Ping may,
   * because a client that gets no Pong treats its agent as lost.
   */
  private overtakes(request: Request): boolean {
    if (request.$case === "join") return !this.memberships.has(request.join.group);
    if (request.$case === "abort") return this.memberships.has(request.abort.group);
    return request.$case === "ping" || (request.$case === "cancel" && !this.held.has(request.cancel.request));
  }

  /** Cancelling a call ends its group, even a group that is still forming. The held call is still answered in order. */
  private cancelHeld(kind: Request["$case"], group: number, reason: OfframpError): void {
    const [creator, membership] = [this.creations.creatorOf(group), this.memberships.peek(group)];
    if (creator !== undefined) this.pending.get(creator)?.(reason);
    else if (membership && (kind === "call" || kind === "start")) membership.end(cancellation(membership.rank));
  }

  /** If this returns true, the request must be, or become, the oldest held request. */
  private mustWait(request: Request): boolean {
    const made = this.creations.awaitedBy(request);
    const ready = made ?? this.pinning.prepare(request);
    // After a creation, check again, because the request may need more. After a pin, do not: a failed pin is not
    // retried.
    void ready?.then(() => this.runHeld(made === undefined));
    return ready !== undefined;
  }

  private runHeld(oldestIsReady: boolean): void {
    for (let next, ready = oldestIsReady; (next = this.held.oldest()); ready = false) {
      if (!ready && this.mustWait(next.request.body!)) break;
      this.held.removeOldest();
      this.attempt(next);
    }
    if (this.held.empty) this.creations.forgetFailures();
    if (!this.closed) this.connection.stallChanged();
  }

  private attempt({ request: { id, body }, descriptor }: Held): void {
    try {
      if (!body) throw new OfframpError("INVALID_ARGUMENT", "the request is empty, or newer than this agent");
      const failure = this.creations.failureFor(body);
      if (failure) throw failure;
      if (body.$case !== "share") return this.dispatch(id, body);
      this.segments.share(body.share.segment, descriptor);
      this.answer(id, undefined);
    } catch (error) {
      this.fail(id, error);
    }
  }

  private dispatch(id: number, request: Request): void {
    const { memberships, segments, plans } = this;
    switch (request.$case) {
      case "call": {
        const { call } = request;
        const membership = memberships.find(call.group);
        return this.start(id, membership, call, call.sequence, () => new CheckedCall(call, membership, segments));
      }
      case "start": {
        const { group, plan, sequence } = request.start;
        const membership = memberships.find(group);
        const check = (): CheckedCall => plans.find(plan, membership);
        return this.start(id, membership, plans.peek(plan)?.call ?? NO_CALL, sequence, check);
      }
      case "oneSided": {
        this.pending.set(id, () => cancel());
        const cancel = this.origins.handle(request.oneSided, (body, unfenced) => this.answer(id, body, unfenced));
        return;
      }
      case "join":
        return this.startJoin(id, request.join.group, (signal) => memberships.join(request.join, signal));
      case "split":
        return this.startJoin(id, request.split.newGroup, (signal) => memberships.split(request.split, signal));
      case "createGroup":
        return this.startJoin(id, request.createGroup.newGroup, (signal) =>
          memberships.create(request.createGroup, signal),
        );
      case "shrink":
        return this.startJoin(id, request.shrink.newGroup, (signal) => memberships.shrink(request.shrink, signal));
      case "leave":
        plans.freeAllOf(memberships.find(request.leave.group));
        this.pending.set(id, () => {});
        return void this.origins.leave(request.leave.group).then(
          (unfenced) => this.answer(id, unfenced && { $case: "error", error: unfenced }, unfenced !== undefined),
          (error) => this.fail(id, error),
        );
      case "admit":
        return this.admit(id, request.admit);
      case "laneLost":
        return this.answerLater(
          id,
          this.direct.lost(request.laneLost).then((error) => ({ $case: "error", error })),
        );
      case "ping":
        return this.answer(id, { $case: "pong", pong: { silenceSeconds: this.services.silenceSeconds } });
      case "allocate":
        return this.allocate(id, request.allocate);
      case "pool":
        this.pool ??= this.services.poolCalls(this.caller.user, segments);
        return this.answerLater(id, this.pool.handle(request.pool));
      case "open":
        this.checkPassesDescriptors();
        return this.answer(id, undefined, false, segments.open(request.open.token));
      case "read":
        if (!request.read.range) throw new OfframpError("INVALID_ARGUMENT", "a Read needs a range");
        return this.answer(id, { $case: "data", data: segments.read(request.read.range) });
      default:
        this.perform(request);
        return this.answer(id, undefined);
    }
  }

  /** Runs the requests that finish at once and have an empty response. */
  private perform(request: Request): void {
    const { memberships, segments, plans } = this;
    switch (request.$case) {
      case "cancel":
        return this.pending.get(request.cancel.request)?.(new OfframpError("CANCELLED", "the request was cancelled"));
      case "abort":
        return memberships.abort(request.abort.group, request.abort.reason);
      case "plan": {
        const call = request.plan.call ?? NO_CALL;
        return plans.add(request.plan.plan, new CheckedCall(call, memberships.find(call.group), segments));
      }
      case "freePlan":
        return plans.free(request.freePlan.plan);
      case "write":
        return segments.write(request.write);
      case "free":
        return segments.free(request.free.segment);
    }
  }

  private start(id: number, membership: Membership, call: Call, sequence: number, check: () => CheckedCall): void {
    let refund: (() => void) | undefined;
    try {
      membership.checkSequence(isPointToPoint(call.collective) ? undefined : sequence || membership.nextSequence);
      refund = this.services.accounts.charge(membership.terms.user, "calls");
      this.run(id, check(), refund);
    } catch (error) {
      refund?.();
      const refusal = { ...toFailure(error), ranks: [membership.rank], refused: true };
      refusal.message = refusal.message.slice(0, MAX_TEXT_LENGTH);
      membership.refuse(refusal, summaryOf(call));
      this.answer(id, { $case: "error", error: refusal });
    }
  }

  private run(id: number, call: CheckedCall, refund: () => void): void {
    const { membership } = call;
    this.pending.set(id, () => membership.end(cancellation(membership.rank)));
    call.start((outcome) => {
      refund();
      if ("error" in outcome) this.answer(id, { $case: "error", error: outcome.error }, outcome.unfenced);
      else this.answer(id, { $case: "result", result: outcome.result });
    });
  }

  private admit(id: number, admit: Admit): void {
    if (admit.whyNot) {
      this.direct.decline(admit);
      return this.answer(id, undefined);
    }
    this.checkPassesDescriptors();
    this.pending.set(id, () => {});
    this.direct.admit(admit).then(
      ({ admitted, socket }) => this.answer(id, { $case: "admitted", admitted }, false, socket),
      (error) => this.fail(id, error),
    );
  }

  private allocate(id: number, { segment, length, unlessDirect, file }: Allocate): void {
    const directLink = unlessDirect ? this.services.groups.directLink() : "";
    if (directLink) return this.answer(id, { $case: "allocated", allocated: Allocated.create({ directLink }) });
    const { lane } = this.services;
    const allocating = this.segments.allocate(segment, length, file ? checkLocal(this.caller.uid) : undefined);
    this.answerLater(
      id,
      allocating.then((found) => ({ $case: "allocated", allocated: { ...found, lane, directLink } })),
    );
    this.creations.addSegment(segment, id, allocating);
  }

  private checkPassesDescriptors(): void {
    if (!this.connection.claimDescriptor)
      throw new OfframpError("INVALID_ARGUMENT", "only the lane can pass a descriptor");
  }

  private startJoin(id: number, group: number, join: (signal: AbortSignal) => Promise<Joined>): void {
    const controller = new AbortController();
    const taken = this.memberships.has(group);
    const joining = join(controller.signal).then((joined): Answer => ({ $case: "joined", joined }));
    this.answerLater(id, joining, (reason) => controller.abort(reason));
    // A split with no color makes no group.
    if (!taken && this.memberships.has(group)) this.creations.addGroup(group, id, joining, () => !this.held.empty);
  }

  private answerLater(id: number, work: Promise<Answer>, cancel: (reason: OfframpError) => void = () => {}): void {
    this.pending.set(id, cancel);
    work.then(
      (body) => this.answer(id, body),
      (error) => this.fail(id, error),
    );
  }

  private fail(id: number, thrown: unknown): void {
    if (asOfframpError(thrown).code === "INTERNAL") this.services.log.error({ err: thrown }, "a request failed");
    this.answer(id, { $case: "error", error: toFailure(thrown) });
  }

  private answer(id: number, body: Answer, unfenced = false, descriptor?: number): void {
    this.pending.delete(id);
    if (!this.closed) this.connection.respond({ id, body, unfenced }, descriptor);
  }
}
