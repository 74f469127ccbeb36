// Time, as joins and shrinks see it. The simulator passes in its own.

export interface Clock {
  /** Returns what cancels it. */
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

/** Does some work soon after it is wanted, but only once in an interval, however many ranks want it. */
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

  /** Without waiting for the interval to end. */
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
