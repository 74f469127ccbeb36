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

/** One one-sided request of a rank, at its engine: the rank's bytes that it uses, and the one answer that it is owed. */
export class RankTask {
  /** Closed before it is answered. */
  readonly locals: Memory[] = [];
  /** The rank whose engine it depends on, and what to do with that engine's Report. */
  target: number | undefined;
  onReport: ((report: Report) => void) | undefined;
  /** Set while it waits for what only another rank's program can do. */
  interrupt: ((error: Failure) => void) | undefined;
  /** It waits for the engine that counts arrivals, which answers even when the other ranks have left. */
  counted = false;
  private deadline: NodeJS.Timeout | undefined;
  private over = false;

  constructor(
    readonly task: Task,
    private readonly answer: (error: Failure | undefined, result: OneSidedResult | undefined) => void,
  ) {}

  /** `forget` takes it off whatever list it waits on. */
  wait(timeoutMs: number, what: string, forget: () => void): void {
    this.interrupt = (error) => {
      forget();
      this.finish(error);
    };
    const expire = (): void => this.interrupt?.(timedOut(this.task.rank, timeoutMs, what));
    if (timeoutMs === 0) expire();
    else this.deadline = setTimeout(expire, timeoutMs);
  }

  /** What it waited for has come. From here on it takes effect, however late. */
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
