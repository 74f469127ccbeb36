/** Whatever the silence limit, so that agents with different ones work together. */
export const HEARTBEAT_MS = 1000;
/** Of the setting `silence_seconds`. A client goes by it until its agent has said otherwise. */
export const DEFAULT_SILENCE_SECONDS = 30;

/**
 * Sends heartbeats, and notices when the other side's stop. It counts its own ticks rather than reading the clock:
 * after this process has been frozen or busy, a timer fires before the replies that are already waiting are read.
 */
export class Heartbeat {
  private quietTicks = 0;
  private readonly timer: NodeJS.Timeout;

  /**
   * `beat` is told how many ticks ago the other side was last heard, which is 1 at the least. `silent` is given words
   * that can follow the other side's name.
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
