// Simulated time: one queue of events, and processes that can freeze or die.

const before = (a, b) => a.time < b.time || (a.time === b.time && a.order < b.order);

export class Events {
  now = 0;
  #heap = [];
  #order = 0;

  /** Clearing the event's `work` cancels it. */
  after(ms, work) {
    const event = { time: this.now + ms, order: this.#order++, work };
    const heap = this.#heap;
    let at = heap.length;
    for (let up; at > 0 && before(event, heap[(up = (at - 1) >> 1)]); at = up) heap[at] = heap[up];
    heap[at] = event;
    return event;
  }

  /** Until no event is left, or `stopped` says so. */
  async run(stopped) {
    for (;;) {
      // A tick that is asked for by a microtask runs once all the others have.
      await new Promise(process.nextTick);
      let event;
      do event = this.#take();
      while (event && !event.work);
      if (!event || stopped()) return;
      this.now = event.time;
      event.work();
    }
  }

  #take() {
    const heap = this.#heap;
    const [first, last] = [heap[0], heap.pop()];
    if (heap.length === 0) return first;
    let at = 0;
    for (let down; (down = 2 * at + 1) < heap.length; at = down) {
      if (down + 1 < heap.length && before(heap[down + 1], heap[down])) down++;
      if (!before(heap[down], last)) break;
      heap[at] = heap[down];
    }
    heap[at] = last;
    return first;
  }
}

/** It is also the `Clock` of the code that runs in it. */
export class Process {
  alive = true;
  /** Those that have neither fired nor been cancelled. */
  timers = 0;
  #events;
  #freezes = 0;
  #dueTimers = [];
  #dueReads = [];

  constructor(events) {
    this.#events = events;
  }

  get frozen() {
    return this.#freezes > 0;
  }

  after(ms, work) {
    let pending = true;
    const settle = () => {
      if (pending) this.timers--;
      pending = false;
      event.work = undefined;
    };
    const fire = () => {
      if (!pending || !this.alive) return;
      if (this.frozen) return this.#dueTimers.push(fire);
      settle();
      work();
    };
    const event = this.#events.after(ms, fire);
    this.timers++;
    return settle;
  }

  /** Input from outside, which arrives after `ms`. */
  read(ms, work) {
    const take = () => this.alive && (this.frozen ? this.#dueReads.push(take) : work());
    this.#events.after(ms, take);
  }

  freeze() {
    this.#freezes++;
  }

  /** As in Node, the timers that are due fire before the input that waits is read. */
  thaw() {
    if (--this.#freezes > 0) return;
    for (const work of [...this.#dueTimers.splice(0), ...this.#dueReads.splice(0)]) this.#events.after(0, work);
  }
}
