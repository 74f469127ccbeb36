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

  constructor(beat: () => void, silent: () => void) {
    const tick = (): void => {
      if (++this.quietTicks <= SILENT_TICKS) return beat();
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
