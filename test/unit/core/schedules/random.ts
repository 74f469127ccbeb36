/** The "minimal standard" generator of Park and Miller: enough to shuffle tests, and the same everywhere. */
export class Random {
  private state: number;

  constructor(seed: number) {
    // Neighbouring seeds would otherwise start with nearly the same draws.
    this.state = ((Math.imul(seed, 0x9e3779b1) >>> 0) % 2147483646) + 1;
  }

  next() {
    this.state = (this.state * 48271) % 2147483647;
    return this.state / 2147483647;
  }

  below(limit: number) {
    return Math.floor(this.next() * limit);
  }

  pick<T>(choices: readonly T[]) {
    return choices[this.below(choices.length)]!;
  }
}
