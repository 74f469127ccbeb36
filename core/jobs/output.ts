// Carries ranks' output up the tree, with credit-based flow control. A slow reader blocks the ranks that write.
//
// An agent holds one window for each connection, and each rank's unfinished line. Under heavy output its resident size
// still grows by a bounded amount, as buffers wait for the garbage collector.
import type { Readable } from "node:stream";
import type { OutputPiece } from "../../common/api.js";
import { MAX_LINE_BYTES } from "./limits.js";

/** The credit of one connection, in the units of `weightOf`. The last batch may overdraw it. */
export const WINDOW_BYTES = 2 ** 20;
/** Output is batched, because grpc-js's cost per message hardly depends on the size. */
const BATCH_BYTES = 512 * 1024;
const PIECE_OVERHEAD_BYTES = 256;
const QUIET_MS = 1000;
const NEWLINE = 10;

export const weightOf = (pieces: readonly OutputPiece[]): number =>
  pieces.reduce((weight, { data }) => weight + data.length + PIECE_OVERHEAD_BYTES, 0);

/** Merges a subtree's sources in the order of their arrival, and sends as its parent's credit allows. */
export class Outbox {
  private readonly queue: { pieces: OutputPiece[]; weight: number; passed: () => void }[] = [];
  private credit = WINDOW_BYTES;
  private queued = 0;
  private flushing = false;

  constructor(
    private readonly send: (pieces: OutputPiece[]) => void,
    private readonly emptied: () => void,
  ) {}

  get empty(): boolean {
    return this.queue.length === 0;
  }

  /** `passed` is called once the pieces are sent. If this returns false, the source should pause until then. */
  push(pieces: OutputPiece[], passed: () => void): boolean {
    const weight = weightOf(pieces);
    this.queue.push({ pieces, weight, passed });
    this.flushSoon();
    return (this.queued += weight) < BATCH_BYTES;
  }

  grant(weight: number): void {
    this.credit += weight;
    this.flushSoon();
  }

  private flushSoon(): void {
    if (this.flushing || this.empty) return;
    this.flushing = true;
    setImmediate(() => {
      this.flushing = false;
      while (this.credit > 0 && !this.empty) this.sendBatch();
      if (this.empty) this.emptied();
    });
  }

  private sendBatch(): void {
    const { queue } = this;
    let [count, weight] = [1, queue[0]!.weight];
    while (count < queue.length && weight + queue[count]!.weight <= BATCH_BYTES) weight += queue[count++]!.weight;
    const batch = queue.splice(0, count);
    this.credit -= weight;
    this.queued -= weight;
    this.send(batch.flatMap(({ pieces }) => pieces));
    for (const { passed } of batch) passed();
  }
}

/** Moves one stream of one rank into the outbox, cut at the ends of lines. */
export class LineReader {
  readonly ended: Promise<void>;
  /** The unfinished line. The buffer grows by doubling, since a line may arrive a byte at a time. */
  private held = Buffer.alloc(0);
  private heldBytes = 0;
  private active = false;

  constructor(
    private readonly stream: Readable,
    source: Omit<OutputPiece, "data">,
    outbox: Outbox,
    unbuffered: boolean,
  ) {
    let waiting = 0;
    const pass = (tail: Buffer): void => {
      const data = this.heldBytes > 0 ? Buffer.concat([this.held.subarray(0, this.heldBytes), tail]) : tail;
      this.heldBytes = 0;
      waiting++;
      if (!outbox.push([{ ...source, data }], () => --waiting === 0 && stream.resume())) stream.pause();
    };
    stream.on("data", (chunk: Buffer) => {
      this.active = true;
      const overlong = this.heldBytes + chunk.length > MAX_LINE_BYTES;
      const cut = unbuffered ? chunk.length : chunk.lastIndexOf(NEWLINE) + 1 || (overlong ? chunk.length : 0);
      if (cut > 0) pass(chunk.subarray(0, cut));
      if (cut < chunk.length) this.hold(chunk.subarray(cut));
    });
    this.ended = new Promise((resolve) => {
      const end = (): void => {
        if (this.heldBytes > 0) pass(Buffer.alloc(0));
        resolve();
      };
      if (stream.closed) end();
      else stream.on("end", end).on("close", end);
    });
  }

  /**
   * Waits for the stream's end, and closes it once it is idle. A process outside the job, such as an ssh master, may
   * still hold the pipe open.
   */
  async finish(): Promise<void> {
    const check = setInterval(() => {
      if (!this.active && !this.stream.isPaused() && this.stream.readableLength === 0) this.stream.destroy();
      this.active = this.stream.isPaused();
    }, QUIET_MS);
    await this.ended;
    clearInterval(check);
  }

  private hold(bytes: Buffer): void {
    const needed = this.heldBytes + bytes.length;
    if (needed > this.held.length) this.held = Buffer.concat([this.held], Math.max(needed, 2 * this.held.length));
    this.heldBytes += bytes.copy(this.held, this.heldBytes);
  }
}
