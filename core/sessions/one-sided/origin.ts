// The origin side of one rank's one-sided requests, at the agent that holds its session. This class keeps the queues,
// grants the session's memory to the engine, and forwards everything else.
//
// The engine that serves a segment checks every access to it, and keeps its notifications. The engine that stores the
// bytes pulls them through its staging buffers, so RDMA never pins a DPU segment or the pool's files.
import { ErrorCode, OneSidedResult, RankHealth, type AddSegment, type Failure } from "../../../common/api.js";
import type { OneSided, Transfer, WaitQueue } from "../../../common/api.js";
import { OfframpError, fromFailure, toFailure } from "../../../common/errors.js";
import type { Task } from "../../../common/agents/internal.js";
import { MAX_TEXT_LENGTH } from "../../../common/limits.js";
import { checkAtomic, checkQueue, checkRank, checkQueueSpace, checkTransfer } from "../../../common/calls/one-sided.js";
import { checkTimeout } from "../../../common/calls/start-rules.js";
import { WITHDRAWN, timedOut } from "../../engine/one-sided/rank-task.js";
import type { Membership } from "../../groups/membership.js";
import type { Segments } from "../segments.js";
import { Grants } from "./grants.js";
import { Queue } from "./queue.js";
import { Tasks, type Outcome } from "./tasks.js";

/** Beyond this many pending tasks, data is no longer sent inline, so that a burst of posts takes little memory. */
const MAX_INLINE_TASKS = 256;

type Op = NonNullable<OneSided["op"]>;
export type Done = (outcome: Outcome) => void;
/** Ends a wait early. */
export type Cancel = (() => void) | undefined;

export class Origin {
  private readonly tasks: Tasks;
  private readonly queues: Queue[] = [];
  /** The one-sided segments that are in this session's memory, by number. */
  private readonly bound = new Map<number, Grants>();
  private readonly adding = new Set<AddSegment>();
  private leaving = false;

  constructor(
    private readonly membership: Membership,
    private readonly segments: Segments,
  ) {
    this.tasks = new Tasks(membership);
  }

  /** Whether the engine fell silent, and may still write to the memory that it was granted. */
  get unfenced(): boolean {
    return this.membership.port.link.closure?.fenced === false;
  }

  /** Throws if the request is refused. Otherwise calls `done` once, possibly before returning. */
  handle(op: Op, done: Done): Cancel {
    if (this.leaving) throw new OfframpError("FAILED_PRECONDITION", "this rank is leaving the group");
    const grants = new Grants(this.segments, this.membership.port.link, this.bound);
    try {
      return this.dispatch(op, grants, done);
    } catch (error) {
      grants.release();
      throw error;
    }
  }

  /** Resolves once all posted transfers have finished, and the engine has released the rank's segments. */
  drain(): Promise<unknown> {
    this.leaving = true;
    return new Promise((resolve) => this.tasks.start({ body: { $case: "close", close: true } }, resolve));
  }

  close(error: Failure): void {
    this.tasks.close(error);
    for (const grants of this.bound.values()) grants.release();
  }

  private dispatch(op: Op, grants: Grants, done: Done): Cancel {
    const { size } = this.membership;
    switch (op.$case) {
      case "transfer":
        return void this.transfer(op.transfer, grants, done);
      case "waitQueue":
        return this.wait(op.waitQueue, done);
      case "purgeQueue": {
        const queue = this.queue(op.purgeQueue.queue);
        for (const { ticket } of queue.posts) this.tasks.withdraw(ticket);
        return void queue.wait(() => done({}));
      }
      case "waitSome":
        return this.forward({ ...op, waitSome: this.timed(op.waitSome) }, grants, done);
      case "awaitSegment":
        return this.forward({ ...op, awaitSegment: this.timed(op.awaitSegment) }, grants, done);
      case "passiveSend": {
        checkRank(op.passiveSend.rank, size);
        const passiveSend = { ...this.timed(op.passiveSend), local: grants.local(op.passiveSend.local) };
        return this.forward({ ...op, passiveSend }, grants, done, { data: this.contents(grants) });
      }
      case "passiveReceive": {
        const passiveReceive = { ...this.timed(op.passiveReceive), local: grants.local(op.passiveReceive.local) };
        return this.forward({ ...op, passiveReceive }, grants, done);
      }
      case "atomic":
        checkAtomic(op.atomic);
        return void this.forward(op, grants, done);
      case "addSegment":
        return void this.add(op.addSegment, grants, done);
      case "dropSegment":
        return void this.forward(op, this.unbind(op.dropSegment.segment), done);
      case "getHealth":
        return void this.forward(op, grants, (outcome) =>
          done(this.membership.lost ? this.healthWithoutEngine() : outcome),
        );
      default:
        return void this.forward(op, grants, done);
    }
  }

  private forward(op: Op, grants: Grants | undefined, done: Done, extras: Partial<Task> = {}): Cancel {
    const ticket = this.tasks.nextTicket;
    this.tasks.start({ ...extras, body: { $case: "request", request: { group: 0, op } } }, (outcome) => {
      grants?.release();
      done(outcome);
    });
    return () => this.tasks.withdraw(ticket);
  }

  private transfer(asked: Transfer, grants: Grants, done: Done): void {
    checkTransfer(asked, this.membership.size);
    const queue = asked.queue === undefined ? undefined : this.queue(asked.queue);
    const entries = checkQueueSpace(asked, queue?.used ?? 0);
    let pieces: Transfer["pieces"] = [];
    let refusal: Failure | undefined;
    try {
      pieces = asked.pieces.map((piece) => ({ ...piece, local: grants.local(piece.local) }));
    } catch (error) {
      // A client cannot predict a failed pin, and may already have posted a notification behind this transfer. So the
      // transfer is queued as failed.
      refusal = toFailure(error);
      if (!queue || refusal.code !== ErrorCode.RESOURCE_EXHAUSTED) throw error;
    }
    const op = { $case: "transfer", transfer: { ...asked, pieces } } as const;
    const data = asked.read || refusal ? undefined : this.contents(grants);
    if (!queue) return void this.forward(op, grants, done, { data });
    const post = { ticket: this.tasks.nextTicket, entries };
    queue.add(post);
    const finished: Done = ({ error }) => queue.finish(post, error && this.withPostingRank(error));
    this.forward(op, grants, finished, { data, refusal, oldest: queue.posts[0]!.ticket });
    done({});
  }

  /**
   * Adds the rank to a RESOURCE_EXHAUSTED. Without a rank, the client would read it as a refusal of the wait itself.
   */
  private withPostingRank(error: Failure): Failure {
    return error.code === ErrorCode.RESOURCE_EXHAUSTED ? { ...error, ranks: [this.membership.rank] } : error;
  }

  private wait(wait: WaitQueue, done: Done): Cancel {
    const { timeoutMs } = this.timed(wait);
    const queue = this.queue(wait.queue);
    const stop = (error: Failure): void => {
      clearTimeout(deadline);
      if (cancelWait()) done({ error });
    };
    const expire = (): void => stop(timedOut(this.membership.rank, timeoutMs, `queue ${wait.queue}`));
    const deadline = timeoutMs > 0 ? setTimeout(expire, timeoutMs) : undefined;
    const cancelWait = queue.wait((error) => {
      clearTimeout(deadline);
      done({ error });
    });
    if (timeoutMs === 0) expire();
    return () => stop(WITHDRAWN);
  }

  private add(asked: AddSegment, grants: Grants, done: Done): void {
    let addSegment = asked;
    try {
      const { place, refusal } = asked;
      if (refusal) throw fromFailure({ ...refusal, message: refusal.message.slice(0, MAX_TEXT_LENGTH), ranks: [] });
      if (place?.$case === "memory") addSegment = { ...asked, place: { ...place, memory: grants.grant(place.memory) } };
      else if (place) checkDpuMemory(place.dpu);
    } catch (error) {
      // Forward the failure, because the other ranks of a collective AddSegment must learn of it.
      addSegment = { ...asked, place: undefined, refusal: toFailure(error) };
    }
    this.adding.add(asked);
    const added: Done = (outcome) => {
      this.adding.delete(asked);
      if (outcome.error) grants.release();
      else this.bound.set(asked.segment, grants);
      done(outcome);
    };
    this.forward({ $case: "addSegment", addSegment }, undefined, added, { user: this.membership.terms.user });
  }

  private unbind(id: number): Grants | undefined {
    if ([...this.adding].some(({ segment }) => segment === id)) {
      throw new OfframpError("FAILED_PRECONDITION", `segment ${id} is still being added; wait for the answer`);
    }
    const grants = this.bound.get(id);
    this.bound.delete(id);
    return grants;
  }

  private queue(id: number): Queue {
    checkQueue(id);
    return (this.queues[id] ??= new Queue());
  }

  private timed<Wait extends { timeoutMs?: number | undefined }>(wait: Wait): Wait & { timeoutMs: number } {
    return { ...wait, timeoutMs: checkTimeout(wait.timeoutMs ?? this.membership.terms.timeoutMs, 0) };
  }

  private contents(grants: Grants): Uint8Array | undefined {
    return this.tasks.count < MAX_INLINE_TASKS ? grants.contents() : undefined;
  }

  /** Reports health from this agent's own knowledge, after the engine has been lost. */
  private healthWithoutEngine(): Outcome {
    const { error, table } = this.membership;
    const lost = new Set([...this.tasks.ranksOnEngine(), ...(error?.code === ErrorCode.PEER_LOST ? error.ranks : [])]);
    const health = table.locationIndexes.map((_, rank) => (lost.has(rank) ? RankHealth.LOST : RankHealth.HEALTHY));
    return { result: OneSidedResult.create({ health }) };
  }
}

function checkDpuMemory({ name, length }: { name?: string | undefined; length?: number | undefined }): void {
  const problem =
    (name !== undefined && name.length > MAX_TEXT_LENGTH && "the segment's name is too long") ||
    (name === undefined && length === undefined && "a segment with no name needs a length");
  if (problem) throw new OfframpError("INVALID_ARGUMENT", problem);
}
