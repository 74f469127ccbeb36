/** The interval is fixed, so that agents with different silence limits work together. */
export const HEARTBEAT_MS = 1000;
/** The default of `silence_seconds`. A client uses it until its agent reports its own value. */
export const DEFAULT_SILENCE_SECONDS = 30;

/**
 * Sends heartbeats, and notices when the other side's stop. It counts its own ticks rather than reading the clock:
 * after this process has been frozen or busy, a timer fires before the replies that are already waiting are read.
 */
export class Heartbeat {
  private quietTicks = 0;
  private readonly timer: NodeJS.Timeout;

  /**
   * `beat` gets the number of ticks since the peer was last heard, which is at least 1. `silent` gets a phrase to put
   * after the peer's name in an error.
   */
  constructor(
    public silenceSeconds: number,
    beat: (quietTicks: number) => void,
    silent: (how: string) => void,
  ) {
    const tick = (): void => {
      if (++this.quietTicks <= this.silenceSeconds) return beat(this.quietTicks);
      this.stop();
      silent(`has been silent for ${this.silenceSeconds} s`);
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
