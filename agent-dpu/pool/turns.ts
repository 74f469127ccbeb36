/** Runs so many pieces of work at once, in the order in which they came. Each is given the number of its seat. */
export class Turns {
  private readonly free: number[];
  private readonly waiting: ((seat: number) => void)[] = [];

  constructor(seats: number) {
    this.free = Array.from({ length: seats }, (_, seat) => seat);
  }

  async take<Result>(work: (seat: number) => Promise<Result>): Promise<Result> {
    const seat = this.free.pop() ?? (await new Promise<number>((seated) => this.waiting.push(seated)));
    try {
      return await work(seat);
    } finally {
      if (this.waiting.length > 0) this.waiting.shift()!(seat);
      else this.free.push(seat);
    }
  }
}
