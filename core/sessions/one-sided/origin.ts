// One rank's one-sided requests, at the agent that holds its session. It keeps the queues, lends the session's memory,
// and passes the rest to the engine.
import { ErrorCode, OneSidedResult, RankHealth, type AddSegment, type Failure } from "../../../common/api.js";
import type { OneSided, Transfer, WaitQueue } from "../../../common/api.js";
import { OfframpError, fromFailure, toFailure } from "../../../common/errors.js";
import type { Task } from "../../../common/agents/internal.js";
import { MAX_TEXT_LENGTH } from "../../../common/limits.js";
import { checkAtomic, checkQueue, checkRank, checkRoom, checkTransfer } from "../../../common/calls/one-sided.js";
import { checkTimeout } from "../../../common/calls/start-rules.js";
import { WITHDRAWN, timedOut } from "../../engine/one-sided/rank-task.js";
import type { Membership } from "../../groups/membership.js";
import type { Segments } from "../segments.js";
import { Lease } from "./lease.js";
import { Queue } from "./queue.js";
import { Tasks, type Outcome } from "./tasks.js";

/** Past this many tasks, none carries its bytes, so that a burst of posts takes little memory. */
const MAX_CARRYING_TASKS = 256;

type Op = NonNullable<OneSided["op"]>;
export type Done = (outcome: Outcome) => void;
/** Ends a wait early. */
export type Cancel = (() => void) | undefined;

export class Origin {
  private readonly tasks: Tasks;
  private readonly queues: Queue[] = [];
  /** By number: the one-sided segments that are over this session's memory. */
  private readonly bound = new Map<number, Lease>();
  private readonly adding = new Set<AddSegment>();
  private leaving = false;

  constructor(
    private readonly membership: Membership,
    private readonly segments: Segments,
  ) {
    this.tasks = new Tasks(membership);
  }

  /** Its engine fell silent, and may yet write to whatever was lent. */
  get unfenced(): boolean {
    return this.membership.port.link.closure?.fenced === false;
  }

  /** Throws what should refuse the request; else `done` is called once, perhaps before this returns. */
  handle(op: Op, done: Done): Cancel {
    if (this.leaving) throw new OfframpError("FAILED_PRECONDITION", "this rank is leaving the group");
    const lease = new Lease(this.segments, this.membership.port.link, this.bound);
    try {
      return this.dispatch(op, lease, done);
    } catch (error) {
      lease.end();
      throw error;
    }
  }

  /** Resolves once what was posted is over, and the engine has let go of the rank's segments. */
  drain(): Promise<unknown> {
    this.leaving = true;
    return new Promise((resolve) => this.tasks.start({ body: { $case: "close", close: true } }, resolve));
  }

  close(error: Failure): void {
    this.tasks.close(error);
    for (const lease of this.bound.values()) lease.end();
  }

  private dispatch(op: Op, lease: Lease, done: Done): Cancel {
    const { size } = this.membership;
    switch (op.$case) {
      case "transfer":
        return void this.transfer(op.transfer, lease, done);
      case "waitQueue":
        return this.wait(op.waitQueue, done);
      case "purgeQueue": {
        const queue = this.queue(op.purgeQueue.queue);
        for (const { ticket } of queue.posts) this.tasks.withdraw(ticket);
        return void queue.wait(() => done({}));
      }
      case "waitSome":
        return this.forward({ ...op, waitSome: this.timed(op.waitSome) }, lease, done);
      case "awaitSegment":
        return this.forward({ ...op, awaitSegment: this.timed(op.awaitSegment) }, lease, done);
      case "passiveSend": {
        checkRank(op.passiveSend.rank, size);
        const passiveSend = { ...this.timed(op.passiveSend), local: lease.local(op.passiveSend.local) };
        return this.forward({ ...op, passiveSend }, lease, done, { data: this.contents(lease) });
      }
      case "passiveReceive": {
        const passiveReceive = { ...this.timed(op.passiveReceive), local: lease.local(op.passiveReceive.local) };
        return this.forward({ ...op, passiveReceive }, lease, done);
      }
      case "atomic":
        checkAtomic(op.atomic);
        return void this.forward(op, lease, done);
      case "addSegment":
        return void this.add(op.addSegment, lease, done);
      case "dropSegment":
        return void this.forward(op, this.unbind(op.dropSegment.segment), done);
      case "getHealth":
        return void this.forward(op, lease, (outcome) => done(this.membership.lost ? this.healthUnaided() : outcome));
      default:
        return void this.forward(op, lease, done);
    }
  }

  private forward(op: Op, lease: Lease | undefined, done: Done, extras: Partial<Task> = {}): Cancel {
    const ticket = this.tasks.nextTicket;
    this.tasks.start({ ...extras, body: { $case: "request", request: { group: 0, op } } }, (outcome) => {
      lease?.end();
      done(outcome);
    });
    return () => this.tasks.withdraw(ticket);
  }

  private transfer(asked: Transfer, lease: Lease, done: Done): void {
    checkTransfer(asked, this.membership.size);
    const queue = asked.queue === undefined ? undefined : this.queue(asked.queue);
    const entries = checkRoom(asked, queue?.used ?? 0);
    let pieces: Transfer["pieces"] = [];
    let refusal: Failure | undefined;
    try {
      pieces = asked.pieces.map((piece) => ({ ...piece, local: lease.local(piece.local) }));
    } catch (error) {
      // No client can foresee that memory cannot be pinned, so a notification may be posted behind this already.
      refusal = toFailure(error);
      if (!queue || refusal.code !== ErrorCode.RESOURCE_EXHAUSTED) throw error;
    }
    const op = { $case: "transfer", transfer: { ...asked, pieces } } as const;
    const data = asked.read || refusal ? undefined : this.contents(lease);
    if (!queue) return void this.forward(op, lease, done, { data });
    const post = { ticket: this.tasks.nextTicket, entries };
    queue.add(post);
    const finished: Done = ({ error }) => queue.finish(post, error && this.ofPost(error));
    this.forward(op, lease, finished, { data, refusal, oldest: queue.posts[0]!.ticket });
    done({});
  }

  /** A RESOURCE_EXHAUSTED that names no rank would pass for the refusal of the wait that reports it. */
  private ofPost(error: Failure): Failure {
    return error.code === ErrorCode.RESOURCE_EXHAUSTED ? { ...error, ranks: [this.membership.rank] } : error;
  }

  private wait(wait: WaitQueue, done: Done): Cancel {
    const { timeoutMs } = this.timed(wait);
    const queue = this.queue(wait.queue);
    const stop = (error: Failure): void => {
      clearTimeout(deadline);
      if (giveUp()) done({ error });
    };
    const expire = (): void => stop(timedOut(this.membership.rank, timeoutMs, `queue ${wait.queue}`));
    const deadline = timeoutMs > 0 ? setTimeout(expire, timeoutMs) : undefined;
    const giveUp = queue.wait((error) => {
      clearTimeout(deadline);
      done({ error });
    });
    if (timeoutMs === 0) expire();
    return () => stop(WITHDRAWN);
  }

  private add(asked: AddSegment, lease: Lease, done: Done): void {
    let addSegment = asked;
    try {
      const { place, refusal } = asked;
      if (refusal) throw fromFailure({ ...refusal, message: refusal.message.slice(0, MAX_TEXT_LENGTH), ranks: [] });
      if (place?.$case === "memory") addSegment = { ...asked, place: { ...place, memory: lease.lend(place.memory) } };
      else if (place) checkDpuMemory(place.dpu);
    } catch (error) {
      // The other ranks of a collective one must hear of it.
      addSegment = { ...asked, place: undefined, refusal: toFailure(error) };
    }
    this.adding.add(asked);
    const added: Done = (outcome) => {
      this.adding.delete(asked);
      if (outcome.error) lease.end();
      else this.bound.set(asked.segment, lease);
      done(outcome);
    };
    this.forward({ $case: "addSegment", addSegment }, undefined, added, { user: this.membership.terms.user });
  }

  private unbind(id: number): Lease | undefined {
    if ([...this.adding].some(({ segment }) => segment === id)) {
      throw new OfframpError("FAILED_PRECONDITION", `segment ${id} is still being added; wait for the answer`);
    }
    const lease = this.bound.get(id);
    this.bound.delete(id);
    return lease;
  }

  private queue(id: number): Queue {
    checkQueue(id);
    return (this.queues[id] ??= new Queue());
  }

  private timed<Wait extends { timeoutMs?: number | undefined }>(wait: Wait): Wait & { timeoutMs: number } {
    return { ...wait, timeoutMs: checkTimeout(wait.timeoutMs ?? this.membership.terms.timeoutMs, 0) };
  }

  private contents(lease: Lease): Uint8Array | undefined {
    return this.tasks.count < MAX_CARRYING_TASKS ? lease.contents() : undefined;
  }

  /** With the engine gone, only what this agent has heard. */
  private healthUnaided(): Outcome {
    const { error, table } = this.membership;
    const lost = new Set([...this.tasks.companions(), ...(error?.code === ErrorCode.PEER_LOST ? error.ranks : [])]);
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
