export const HEARTBEAT_MS = 1000;
const SILENT_TICKS = 6;
export const SILENCE_MS = SILENT_TICKS * HEARTBEAT_MS;

/**
 * Sends heartbeats, and notices when the other side's stop. It counts its own ticks rather than reading the clock:
 * after this process has been frozen or busy, a timer fires before the replies that are already waiting are read.
 */
export class Heartbeat {
  private quietTicks = 0;
  private readonly timer: NodeJS.Timeout;

  /** `beat` is told how many ticks ago the other side was last heard, which is 1 at the least. */
  constructor(beat: (quietTicks: number) => void, silent: () => void) {
    const tick = (): void => {
      if (++this.quietTicks <= SILENT_TICKS) return beat(this.quietTicks);
      this.stop();
      silent();
    };
    this.timer = setInterval(tick, HEARTBEAT_MS).unref();
  }

  heard(): void {
    this.quietTicks = 0;
  }

  stop(): void {
    clearInterval(this.timer);
  }
}
