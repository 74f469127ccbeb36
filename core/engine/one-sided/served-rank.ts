// Runs the one-sided requests that one rank makes, at its engine. target.ts handles requests aimed at the rank.
import type { AddSegment, AwaitSegment, Failure, LocalExtent, OneSided } from "../../../common/api.js";
import type { RankHealth, Transfer } from "../../../common/api.js";
import { OfframpError, fromFailure, toFailure } from "../../../common/errors.js";
import type { Access, Arrival, Report, Task } from "../../../common/agents/internal.js";
import {
  checkRank,
  checkTransfer,
  checkWithin,
  extentOf,
  placeOf,
  reportGroupId,
} from "../../../common/calls/one-sided.js";
import type { Link } from "../../links/link.js";
import type { SegmentStore } from "../../memory/store.js";
import { GONE, type Memory } from "../memory.js";
import { MAX_COPY_BYTES, type Transfers } from "../transfers.js";
import type { GroupPeers } from "../peers.js";
import { keyOf } from "./creations.js";
import { failureOf, left } from "./failures.js";
import { RankTask } from "./rank-task.js";
import { SegmentTable, homeMemory } from "./segment-table.js";
import type { ServedSegment } from "./served-segment.js";
import { Target, type Reply } from "./target.js";

/** What the ranks of one engine share. */
export interface OneSidedContext {
  readonly peers: GroupPeers;
  readonly transfers: Transfers;
  readonly store: SegmentStore | undefined;
  readonly reply: Reply;
  /** Why the group ended. Ranks can then still use their own segments. */
  readonly ending: Failure | undefined;
  /** Returns a failure if every other rank has left. */
  othersLeft(): Failure | undefined;
  health(): RankHealth[];
  access(access: Access): void;
  arrive(arrival: Arrival): void;
}

export class ServedRank {
  readonly segments: SegmentTable;
  readonly target: Target;
  private readonly tasks = new Map<number, RankTask>();
  /** How many times each segment number has been created collectively. */
  private readonly rounds = new Map<number, number>();
  private readonly creating = new Map<string, ServedSegment>();
  /** Set while the rank is leaving. It is called when the last task has finished. */
  private drained: (() => void) | undefined;

  constructor(
    private readonly rank: number,
    private readonly home: Link,
    private readonly group: OneSidedContext,
  ) {
    this.segments = new SegmentTable(rank, home, group.store);
    this.target = new Target(rank, this.segments, group.transfers, group.reply);
  }

  onTask(task: Task): void {
    const { ticket, body } = task;
    if (body?.$case === "withdraw") return this.tasks.get(ticket)?.withdraw();
    if (body?.$case === "close") return this.close(() => this.report({ ticket }));
    if (!body?.request.op || this.tasks.has(ticket)) throw new RangeError("a frame held a bad task");
    const running = new RankTask(task, (error, result) => {
      this.tasks.delete(ticket);
      this.report({ ticket, error, result });
      if (this.tasks.size === 0) this.drained?.();
    });
    this.tasks.set(ticket, running);
    try {
      this.start(running, body.request.op);
      if (running.interrupt) this.failStuckTasks([running]);
    } catch (error) {
      running.finish(toFailure(error));
      failureOf(error);
    }
  }

  onReport(report: Report): void {
    this.tasks.get(report.ticket)?.onReport?.(report);
  }

  onArrived(arrival: Arrival): void {
    const segment = this.creating.get(keyOf(arrival));
    if (!segment) return;
    this.creating.delete(keyOf(arrival));
    segment.creation!.outcome = { error: arrival.error };
    for (const task of segment.awaiting) task.finish(arrival.error);
    segment.awaiting.clear();
  }

  /** The local side of a write or a passive message, for its target to pull. */
  piece(ticket: number, index: number, offset: number, length: number): Memory {
    const local = this.tasks.get(ticket)?.locals[index];
    if (!local) throw fromFailure(this.group.ending ?? GONE);
    checkWithin(offset, length, "the piece", local.length);
    return local.slice(offset, length);
  }

  /** Fails the tasks that cannot finish because the group has ended or the other ranks have left. */
  failStuckTasks(tasks: Iterable<RankTask> = this.tasks.values()): void {
    const { ending } = this.group;
    const othersLeft = this.group.othersLeft();
    if (!ending && !othersLeft) return;
    if (ending) this.target.refuseMessages(ending);
    const selfServed = [...this.tasks.values()].some(({ target }) => target === this.rank);
    for (const task of tasks) {
      if (task.target !== undefined) {
        if (ending && task.target !== this.rank) task.finish(ending);
      } else if (ending || !(selfServed || task.counted)) task.interrupt?.(ending ?? othersLeft!);
    }
  }

  /** Called when the rank has left or been lost. */
  detach(): void {
    const error = this.group.ending ?? left([this.rank]);
    this.drained = undefined;
    this.target.refuseMessages(error);
    for (const task of this.tasks.values()) {
      task.withdraw();
      task.finish(error);
    }
    this.segments.close(error, () => {});
  }

  /** Lets posted transfers finish first. That is safe, because they never wait for another program. */
  private close(closed: () => void): void {
    this.drained = () => {
      this.drained = undefined;
      this.segments.close(left([this.rank]), closed);
    };
    for (const task of this.tasks.values()) task.interrupt?.(left([this.rank]));
    if (this.tasks.size === 0) this.drained?.();
  }

  private report(report: Pick<Report, "ticket" | "error" | "result">): void {
    const group = reportGroupId(this.group.peers.group);
    this.home.send({ group, body: { $case: "report", report: { ...report, rank: this.rank, asOf: 0 } } });
  }

  private start(task: RankTask, op: NonNullable<OneSided["op"]>): void {
    const { segments } = this;
    switch (op.$case) {
      case "transfer":
        checkTransfer(op.transfer, this.size);
        return op.transfer.read ? this.read(task, op.transfer) : this.write(task, op.transfer);
      case "waitSome":
        return segments.find(op.waitSome.segment).waitSome(task, op.waitSome);
      case "resetNotification": {
        const { segment, id } = op.resetNotification;
        return task.finish(undefined, { value: segments.find(segment).reset(id) });
      }
      case "atomic":
        return this.access(task, op.atomic.rank, op);
      case "passiveSend": {
        const { local, rank, timeoutMs = 0 } = op.passiveSend;
        if (this.group.ending) throw fromFailure(this.group.ending);
        const { length } = this.use(task, local);
        // Only the target's engine knows whether a receive has matched the message.
        task.interrupt = () => this.send(task, rank, { $case: "withdraw", withdraw: true });
        return this.access(task, rank, { $case: "passive", passive: { length, timeoutMs } });
      }
      case "passiveReceive":
        this.use(task, op.passiveReceive.local);
        return this.target.receive(task, op.passiveReceive.timeoutMs ?? 0);
      case "addSegment":
        return void this.add(task, op.addSegment);
      case "awaitSegment":
        return this.awaitCreation(task, op.awaitSegment);
      case "registerSegment": {
        const { reach } = segments.find(op.registerSegment.segment);
        checkRank(op.registerSegment.rank, this.size);
        if (reach !== "all") reach.add(op.registerSegment.rank);
        return task.finish();
      }
      case "flushSegment": {
        const flushing = segments.find(op.flushSegment.segment).flush();
        return void flushing.then(
          () => task.finish(),
          (error) => task.finish(toFailure(error)),
        );
      }
      case "dropSegment":
        return segments.drop(op.dropSegment.segment, () => task.finish());
      case "getHealth":
        return task.finish(undefined, { health: this.group.health() });
      default:
        throw new RangeError(`a home agent sent ${op.$case}`);
    }
  }

  private get size(): number {
    return this.group.peers.layout.engineOf.length;
  }

  private use(task: RankTask, local: LocalExtent | undefined): Memory {
    const place = placeOf(local);
    const memory = place.$case === "memory" ? homeMemory(this.home, place.memory) : this.segments.slice(place.segment);
    task.locals.push(memory);
    return memory;
  }

  private setTarget(task: RankTask, target: number): void {
    checkRank(target, this.size);
    if (this.group.ending && target !== this.rank) throw fromFailure(this.group.ending);
    task.target = target;
  }

  /** By default, the target's Report is the task's answer. */
  private access(task: RankTask, target: number, op: Access["op"], onReport?: (report: Report) => void): void {
    this.setTarget(task, target);
    task.onReport = onReport ?? (({ error, result }) => task.finish(error, result));
    this.send(task, target, op);
  }

  private send({ task: { ticket, data } }: RankTask, target: number, op: Access["op"]): void {
    this.group.access({ origin: this.rank, ticket, target, op, data });
  }

  private write(task: RankTask, { queue, rank, pieces, notification }: Transfer): void {
    const extents = pieces.map(({ local, segment, offset }) => ({ segment, offset, length: extentOf(local).length }));
    const { oldest } = task.task;
    let { refusal } = task.task;
    try {
      for (const { local } of pieces) this.use(task, local);
    } catch (error) {
      refusal = failureOf(error);
    }
    this.access(task, rank, { $case: "write", write: { extents, notification, queue, oldest, refusal } });
  }

  private read(task: RankTask, { queue, rank, pieces, notification }: Transfer): void {
    if (task.task.refusal) throw fromFailure(task.task.refusal);
    const { rank: origin, group } = this;
    const locals = pieces.map(({ local }) => this.use(task, local));
    const notified = notification && this.segments.find(notification.segment);
    const pull = (asOf?: number): void => {
      const parts = pieces.map(({ segment, offset }, index) => ({
        from: { rank, offset, source: { $case: "segment", segment: { origin, segment, asOf } } as const },
        into: locals[index]!,
      }));
      group.transfers.run(`${origin}<${rank}:${queue}`, parts, (error) =>
        task.finish(error ?? notified?.notify(notification!)),
      );
    };
    // The target checks each copy as it is pulled, so a read that is a single copy needs no separate check.
    if (locals.length === 1 && locals[0]!.length > 0 && locals[0]!.length <= MAX_COPY_BYTES) {
      this.setTarget(task, rank);
      return pull();
    }
    const extents = pieces.map(({ segment, offset }, index) => ({ segment, offset, length: locals[index]!.length }));
    this.access(task, rank, { $case: "read", read: { extents } }, ({ error, asOf }) => {
      task.onReport = undefined;
      if (error) task.finish(error);
      else pull(asOf);
    });
  }

  private async add(task: RankTask, request: AddSegment): Promise<void> {
    const { segment: id, collective, refusal } = request;
    const arrival: Arrival = { segment: id, round: this.rounds.get(id) ?? 0, rank: this.rank };
    if (collective) this.rounds.set(id, arrival.round + 1);
    try {
      if (refusal) throw fromFailure(refusal);
      if (collective && this.group.ending) throw fromFailure(this.group.ending);
      const { segment, created } = await this.segments.add(request, task.task.user);
      if (collective) {
        segment.reach = "all";
        segment.creation = {};
        this.creating.set(keyOf(arrival), segment);
      }
      task.finish(undefined, { length: segment.memory.length, created });
    } catch (thrown) {
      const error = toFailure(thrown);
      const message = `rank ${this.rank} could not create segment ${id}: ${error.message}`;
      arrival.error = { ...error, message, ranks: [this.rank] };
      task.finish(error);
    }
    if (collective) this.group.arrive(arrival);
  }

  private awaitCreation(task: RankTask, { segment: id, timeoutMs = 0 }: AwaitSegment): void {
    const { creation, awaiting, name } = this.segments.find(id);
    if (!creation) throw new OfframpError("FAILED_PRECONDITION", `${name} is not a collective one`);
    if (creation.outcome) return task.finish(creation.outcome.error);
    awaiting.add(task);
    task.wait(timeoutMs, `every rank to create segment ${id}`, () => awaiting.delete(task));
    task.counted = true;
  }
}
