/**
 * A deadline that a stall of this process does not use up. It counts ticks, as a Heartbeat does: on resuming, a plain
 * timer would fire before the answer that is waiting has been read.
 */
export class Countdown {
  private readonly timer: NodeJS.Timeout;

  /** It starts again at each tick at which the other side is `excused`. */
  constructor(seconds: number, expired: () => void, excused = (): boolean => false) {
    let ticks = 0;
    this.timer = setInterval(() => {
      ticks = excused() ? 0 : ticks + 1;
      if (ticks < seconds) return;
      this.stop();
      expired();
    }, 1000);
  }

  stop(): void {
    clearInterval(this.timer);
  }
}
