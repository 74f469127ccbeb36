import type { Tuning } from "../../../proto/internal.js";
import { Region, type LocalSpan } from "../../memory/region.js";

/** How long the buffers are kept after their last use. */
const IDLE_MS = 10_000;

/** Gets a buffer of one chunk, to give back; or nothing, if there will be none. */
type Taker = (buffer: LocalSpan | undefined) => void;

/** `window` buffers, handed out in the order in which they are asked for. */
export class Staging {
  private readonly takers: Taker[] = [];
  private region: Region | undefined;
  private free: number[] = [];
  private serving = false;
  private closed = false;
  private resume: NodeJS.Immediate | undefined;
  private idle: NodeJS.Timeout | undefined;

  constructor(
    private readonly tuning: Tuning,
    /** Must end the group. */
    private readonly failed: (error: unknown) => void,
  ) {}

  get waiting(): number {
    return this.takers.length;
  }

  take(taker: Taker): void {
    if (this.closed) return taker(undefined);
    this.takers.push(taker);
    this.serve();
  }

  give({ offset }: LocalSpan): void {
    if (this.closed) return;
    if (this.free.push(offset) === this.tuning.window) this.idle?.refresh();
    this.serve();
  }

  close(): void {
    this.closed = true;
    clearImmediate(this.resume);
    clearTimeout(this.idle);
    this.release();
    for (const taker of this.takers.splice(0)) taker(undefined);
  }

  /** A window at most: copies that never wait would otherwise keep the event loop to themselves. */
  private serve(): void {
    if (this.serving) return;
    this.serving = true;
    try {
      for (let served = 0; this.takers.length > 0 && (this.free.length > 0 || !this.region); served++) {
        if (served === this.tuning.window) return void (this.resume ??= setImmediate(this.resumeServing));
        const region = (this.region ??= this.allocate());
        // The most recently used is the likeliest to be in cache.
        this.takers.shift()!({ region, offset: this.free.pop()!, length: this.tuning.chunkBytes });
      }
    } catch (error) {
      this.failed(error);
    } finally {
      this.serving = false;
    }
  }

  private readonly resumeServing = (): void => {
    this.resume = undefined;
    this.serve();
  };

  private allocate(): Region {
    const { window, chunkBytes } = this.tuning;
    const region = Region.createPrivate(window * chunkBytes);
    this.free = Array.from({ length: window }, (_, index) => index * chunkBytes);
    this.idle ??= setTimeout(() => this.free.length === window && this.release(), IDLE_MS).unref();
    return region;
  }

  private release(): void {
    this.region?.release();
    this.region = undefined;
    this.free = [];
  }
}
