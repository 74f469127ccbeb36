// The timers of joins and shrinks. The simulator substitutes its own clock.

export interface Clock {
  /** Returns a function that cancels the timer. */
  after(ms: number, work: () => void): () => void;
}

export const realClock: Clock = {
  after(ms, work) {
    if (ms === 0) {
      const soon = setImmediate(work);
      return () => clearImmediate(soon);
    }
    const timer = setTimeout(work, ms);
    return () => clearTimeout(timer);
  },
};

/** Runs `work` soon after `want`, but at most once per interval. */
export class Throttle {
  private wanted = false;
  private cancel: (() => void) | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly intervalMs: number,
    private readonly work: () => void,
  ) {}

  want(): void {
    this.wanted = true;
    this.cancel ??= this.clock.after(0, () => this.run());
  }

  /** Like `want`, but does not wait for the interval to end. */
  hurry(): void {
    this.stop();
    this.want();
  }

  stop(): void {
    this.cancel?.();
    this.cancel = undefined;
  }

  private run(): void {
    this.cancel = undefined;
    if (!this.wanted) return;
    this.wanted = false;
    this.cancel = this.clock.after(this.intervalMs, () => this.run());
    this.work();
  }
}
