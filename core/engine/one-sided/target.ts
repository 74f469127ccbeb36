// One rank as the target of one-sided calls. Its program takes part only in passive messages.
import { ErrorCode, OneSidedResult, type Failure } from "../../../common/api.js";
import { fromFailure } from "../../../common/errors.js";
import type { Access, PassiveAccess, Report, WriteAccess } from "../../../common/agents/internal.js";
import { checkAtomic, checkListLength, checkNotification, checkQueue } from "../../../common/calls/one-sided.js";
import { Memory } from "../memory.js";
import type { Transfers, Part } from "../transfers.js";
import { failureOf } from "./failures.js";
import { WITHDRAWN, timedOut, type RankTask } from "./rank-task.js";
import type { SegmentTable } from "./segment-table.js";
import type { ServedSegment } from "./served-segment.js";

export type Reply = (access: Access, outcome: Partial<Pick<Report, "error" | "result" | "asOf">>) => void;

interface Write {
  readonly access: Access;
  readonly terms: WriteAccess;
  notified?: ServedSegment | undefined;
  outcome?: { error: Failure | undefined };
}

/** One origin's writes on one queue. They move concurrently, and complete in order. */
interface WriteQueue {
  readonly writes: Write[];
  /** The latest write that failed. */
  failed?: { ticket: number; error: Failure };
}

interface Message {
  readonly access: Access;
  readonly length: number;
  deadline?: NodeJS.Timeout;
}

const messageKey = ({ origin, ticket }: Access): string => `${origin}:${ticket}`;

/** Pairs each target with its source: the frame's inline data, or the origin rank's memory. */
function partsOf({ origin: rank, ticket, data }: Access, targets: readonly Memory[]): Part[] {
  let end = 0;
  const parts = targets.map((into, index): Part => {
    if (data) return { into, from: new Memory(data.subarray(end, (end += into.length))) };
    return { into, from: { rank, offset: 0, source: { $case: "piece", piece: { ticket, index } } } };
  });
  if (data && data.length !== end) throw new RangeError("a frame held too few bytes, or too many");
  return parts;
}

export class Target {
  private readonly writeQueues = new Map<string, WriteQueue>();
  /** Passive messages that no receive has matched, oldest first. */
  private readonly messages = new Map<string, Message>();
  private readonly receives = new Set<RankTask>();

  constructor(
    private readonly rank: number,
    private readonly segments: SegmentTable,
    private readonly transfers: Transfers,
    private readonly reply: Reply,
  ) {}

  /** Throws the error to refuse the access with. */
  onAccess(access: Access): void {
    const { op, origin } = access;
    switch (op?.$case) {
      case "write":
        return this.write(access, op.write);
      case "read":
        for (const extent of op.read.extents) this.segments.slice(extent, origin);
        return this.reply(access, { asOf: this.segments.serial });
      case "atomic":
        checkAtomic(op.atomic);
        return this.segments.find(op.atomic.segment, origin).atomic(this.transfers, {
          atomic: op.atomic,
          done: (error, old) => this.reply(access, { error, result: OneSidedResult.create({ old }) }),
        });
      case "passive":
        return this.onPassive(access, op.passive);
      case "withdraw":
        return this.refuse(messageKey(access), WITHDRAWN);
      default:
        throw new RangeError("a frame held an empty access");
    }
  }

  /** Receives a passive message into the task's only buffer. */
  receive(task: RankTask, timeoutMs: number): void {
    const [message] = this.messages.values();
    if (message) return this.deliver(message, task);
    this.receives.add(task);
    task.wait(timeoutMs, "a passive message", () => this.receives.delete(task));
  }

  refuseMessages(error: Failure): void {
    for (const key of this.messages.keys()) this.refuse(key, error);
  }

  private write(access: Access, terms: WriteAccess): void {
    const { origin } = access;
    const { queue, extents, notification, refusal } = terms;
    checkQueue(queue ?? 0);
    const key = `${origin}>${this.rank}:${queue}`;
    const writeQueue = this.writeQueues.get(key) ?? { writes: [] };
    const write: Write = { access, terms };
    this.writeQueues.set(key, writeQueue);
    writeQueue.writes.push(write);
    const finished = (error?: Failure): void => {
      write.outcome = { error };
      while (writeQueue.writes[0]?.outcome) this.complete(writeQueue, writeQueue.writes.shift()!);
    };
    let parts: Part[];
    try {
      if (refusal) throw fromFailure(refusal);
      checkListLength(extents.length);
      if (notification) checkNotification(notification);
      write.notified = notification && this.segments.find(notification.segment, origin);
      parts = partsOf(
        access,
        extents.map((extent) => this.segments.slice(extent, origin)),
      );
    } catch (error) {
      return finished(failureOf(error));
    }
    this.transfers.run(key, parts, finished);
  }

  private complete(writeQueue: WriteQueue, { access, terms, notified, outcome }: Write): void {
    let { error } = outcome!;
    if (!error && notified) {
      // A notification implies that earlier writes arrived. Fail it if one failed and the origin did not know yet.
      const broken = terms.queue !== undefined && writeQueue.failed && writeQueue.failed.ticket >= terms.oldest;
      error = broken ? writeQueue.failed!.error : notified.notify(terms.notification!);
    } else if (error) {
      writeQueue.failed = { ticket: access.ticket, error };
    }
    this.reply(access, { error });
  }

  private onPassive(access: Access, { length, timeoutMs }: PassiveAccess): void {
    const message: Message = { access, length };
    if (access.data && access.data.length !== length) throw new RangeError("a frame held too few bytes, or too many");
    const [task] = this.receives;
    if (task) return this.deliver(message, task);
    const key = messageKey(access);
    const what = `rank ${this.rank} to receive a passive message`;
    const expire = (): void => this.refuse(key, timedOut(access.origin, timeoutMs, what, [this.rank]));
    this.messages.set(key, message);
    if (timeoutMs === 0) expire();
    else message.deadline = setTimeout(expire, timeoutMs);
  }

  private refuse(key: string, error: Failure): void {
    const message = this.messages.get(key);
    if (!message) return;
    this.messages.delete(key);
    clearTimeout(message.deadline);
    this.reply(message.access, { error });
  }

  private deliver({ access, length, deadline }: Message, task: RankTask): void {
    const { origin: sender } = access;
    const room = task.locals[0]!;
    clearTimeout(deadline);
    this.messages.delete(messageKey(access));
    this.receives.delete(task);
    task.proceed();
    const finish = (error?: Failure): void => {
      this.reply(access, { error });
      task.finish(error, { sender, length });
    };
    if (length <= room.length) {
      return this.transfers.run(`${sender}>${this.rank}:passive`, partsOf(access, [room.slice(0, length)]), finish);
    }
    const message = `rank ${sender} sends a passive message of ${length} bytes to rank ${this.rank}, which has room for ${room.length}`;
    finish({ code: ErrorCode.MISMATCH, message, ranks: [...new Set([sender, this.rank])].sort((a, b) => a - b) });
  }
}
