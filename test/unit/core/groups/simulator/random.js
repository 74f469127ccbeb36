// The only source of chance in a schedule.

export class Random {
  constructor(seed) {
    this.state = Math.imul(seed, 0x85ebca6b) ^ 0x5bd1e995;
  }

  /** From 0 up to 1, by Mulberry32. */
  next() {
    let bits = (this.state = (this.state + 0x6d2b79f5) | 0);
    bits = Math.imul(bits ^ (bits >>> 15), bits | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  }

  chance(probability) {
    return this.next() < probability;
  }

  between(least, most) {
    return least + this.next() * (most - least);
  }

  /** Both ends included. */
  integer(least, most) {
    return Math.floor(this.between(least, most + 1));
  }

  /** Every order of magnitude is as likely as any other. */
  scale(least, most) {
    return least * (most / least) ** this.next();
  }

  pick(items) {
    return items[this.integer(0, items.length - 1)];
  }
}
