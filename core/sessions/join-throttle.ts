// Limits how many joins are processed in one iteration of the event loop. All of a node's ranks join at the same
// moment, and would otherwise delay the calls of other groups.

const JOINS_PER_ITERATION = 4;

export class JoinThrottle {
  private readonly waiting = new Set<() => void>();
  private taken = 0;

  acquire(): Promise<void> {
    return new Promise((resolve) => {
      this.waiting.add(resolve);
      this.serve();
    });
  }

  private serve(): void {
    for (const resolve of this.waiting) {
      if (this.taken === JOINS_PER_ITERATION) return;
      if (this.taken++ === 0) setImmediate(() => ((this.taken = 0), this.serve()));
      this.waiting.delete(resolve);
      resolve();
    }
  }
}
