// A group forms for all of a node's ranks at once. A few are served in each turn of the event loop, so that the calls of
// other groups get theirs.

const PER_TURN = 4;

export class Pace {
  private readonly waiting = new Set<() => void>();
  private taken = 0;

  turn(): Promise<void> {
    return new Promise((resolve) => {
      this.waiting.add(resolve);
      this.serve();
    });
  }

  private serve(): void {
    for (const resolve of this.waiting) {
      if (this.taken === PER_TURN) return;
      if (this.taken++ === 0) setImmediate(() => ((this.taken = 0), this.serve()));
      this.waiting.delete(resolve);
      resolve();
    }
  }
}
