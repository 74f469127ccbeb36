/**
 * A timeout that does not advance while this process is stalled. It counts ticks, as a Heartbeat does. After a stall, a
 * plain timer would fire before the process had read an answer that was already waiting.
 */
export class Countdown {
  private readonly timer: NodeJS.Timeout;

  /** The count restarts at each tick at which `paused` returns true. */
  constructor(seconds: number, expired: () => void, paused = (): boolean => false) {
    let ticks = 0;
    this.timer = setInterval(() => {
      ticks = paused() ? 0 : ticks + 1;
      if (ticks < seconds) return;
      this.stop();
      expired();
    }, 1000);
  }

  stop(): void {
    clearInterval(this.timer);
  }
}
