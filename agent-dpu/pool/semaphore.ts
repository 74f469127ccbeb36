/** Limits how many tasks run at once. Waiting tasks start in order of arrival. */
export class Semaphore {
  private readonly waiting: (() => void)[] = [];

  constructor(private free: number) {}

  async run<Result>(work: () => Promise<Result>): Promise<Result> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((admitted) => this.waiting.push(admitted));
    try {
      return await work();
    } finally {
      if (this.waiting.length > 0) this.waiting.shift()!();
      else this.free++;
    }
  }
}
