import { ErrorCode, OneSidedResult, type Failure } from "../../../common/api.js";
import type { Report, Task } from "../../../common/agents/internal.js";
import { GONE, type Memory } from "../memory.js";

export const WITHDRAWN: Failure = { code: ErrorCode.CANCELLED, message: "the wait was cancelled", ranks: [] };
const PURGED: Failure = { code: ErrorCode.ABORTED, message: "the transfer's queue was purged", ranks: [] };

export const timedOut = (rank: number, timeoutMs: number, what: string, ranks: number[] = []): Failure => ({
  code: ErrorCode.TIMED_OUT,
  message: `rank ${rank} waited ${timeoutMs} ms for ${what}; the call had no effect, and can be repeated`,
  ranks,
});

/** One one-sided request of a rank, at its engine. It gets exactly one answer. */
export class RankTask {
  /** The rank's buffers that the task uses. They are closed before the task is answered. */
  readonly locals: Memory[] = [];
  /** The target rank, and the handler for the Report from its engine. */
  target: number | undefined;
  onReport: ((report: Report) => void) | undefined;
  /** Set while the task waits for another rank's program. */
  interrupt: ((error: Failure) => void) | undefined;
  /** Set if the task waits for the engine that counts arrivals, which answers even after the other ranks have left. */
  counted = false;
  private deadline: NodeJS.Timeout | undefined;
  private over = false;

  constructor(
    readonly task: Task,
    private readonly answer: (error: Failure | undefined, result: OneSidedResult | undefined) => void,
  ) {}

  /** Starts a wait that can time out or be cancelled. `forget` removes the task from its list of waiters. */
  wait(timeoutMs: number, what: string, forget: () => void): void {
    this.interrupt = (error) => {
      forget();
      this.finish(error);
    };
    const expire = (): void => this.interrupt?.(timedOut(this.task.rank, timeoutMs, what));
    if (timeoutMs === 0) expire();
    else this.deadline = setTimeout(expire, timeoutMs);
  }

  /** Ends the wait. From now on the task can neither time out nor be cancelled. */
  proceed(): void {
    this.interrupt = undefined;
    clearTimeout(this.deadline);
  }

  withdraw(): void {
    if (this.interrupt) this.interrupt(WITHDRAWN);
    else if (this.isPost) for (const local of this.locals) local.close(PURGED);
  }

  finish(error?: Failure, result?: Partial<OneSidedResult>): void {
    if (this.over) return;
    this.over = true;
    this.onReport = undefined;
    this.proceed();
    let open = this.locals.length + 1;
    const closed = (): void => void (--open === 0 && this.answer(error, result && OneSidedResult.create(result)));
    for (const local of this.locals) local.close(error ?? GONE, closed);
    closed();
  }

  private get isPost(): boolean {
    const { body } = this.task;
    return body?.$case === "request" && body.request.op?.$case === "transfer";
  }
}
