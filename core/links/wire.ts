// Records on a TCP connection: a 16-byte header, then perhaps a payload, which is read straight into its destination.
//
//   u16 kind | u48 offset | u32 region | u32 length      (little-endian)
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import { messageOf } from "../../proto/errors.js";
import { Heartbeat, SILENCE_MS } from "../../proto/heartbeat.js";
import type { Span } from "../../proto/internal.js";
import { READABLE, WRITABLE, system, type Watch } from "../native/system.js";
import { gather } from "./lending.js";

export enum Kind {
  HEARTBEAT,
  /** `length` bytes of an encoded Frame follow. */
  FRAME,
  /** The bytes for the span follow. */
  WRITE,
  /** Asks for the span. Answered, in order, by DATA with its bytes or by REFUSED. */
  READ,
  DATA,
  REFUSED,
  /** dma only: a region can be mapped, and a payload says where; or it no longer may be. */
  SHARE,
  UNSHARE,
  /** rdma only: `region` is the port to connect to, and a secret to show there follows. */
  INVITATION,
  /** rdma only: why the link is closing follows, as text. `region` is 1 if that is a lack of pinned memory. */
  FAREWELL,
}

const HEADER_BYTES = 16;
/** What follows a header in the same read has to be copied, so this is kept small beside a chunk. */
const SCRATCH_BYTES = 4096;
/** Credits and call limits keep a healthy connection far below these. Small records cost heap, not bytes. */
const MAX_QUEUED_BYTES = 2 ** 30;
const MAX_QUEUED_BUFFERS = 2 ** 20;
/** Before other connections get a turn. */
const READS_PER_EVENT = 16;
const BUFFERS_PER_WRITE = 256;
const { EAGAIN, EINTR, ECONNRESET, EPIPE } = constants.errno;
const SETTLED = Promise.resolve();
export const NO_SPAN: Span = { region: 0, offset: 0, length: 0 };

/** Headers are cut from slabs, as a buffer apiece would be a malloc apiece. x86 and Arm are both little-endian. */
let slab = new Uint32Array(0);
let slabUsed = 0;

function headerOf(kind: Kind, { region, offset, length }: Span): Uint8Array {
  if (slabUsed === slab.length) [slab, slabUsed] = [new Uint32Array(2048), 0];
  const header = new Uint8Array(slab.buffer, 4 * slabUsed, HEADER_BYTES);
  slab[slabUsed++] = kind | (offset << 16);
  slab[slabUsed++] = offset / 2 ** 16;
  slab[slabUsed++] = region;
  slab[slabUsed++] = length;
  return header;
}

export const recordOf = (kind: Kind, payload: Uint8Array): Uint8Array =>
  Buffer.concat([headerOf(kind, { ...NO_SPAN, length: payload.length }), payload]);

/** Where a payload goes. `filled` is false if the connection closed first. */
export interface Sink {
  readonly bytes: Uint8Array;
  done(filled: boolean): void;
}

export interface WireHandler {
  /** Returns a sink if, and only if, a payload follows. Throwing closes the wire. */
  record(kind: Kind, span: Span): Sink | undefined;
  /** `hungUp`: the other side closed it, rather than this side giving up. */
  closed(reason: string, hungUp: boolean): void;
}

/** It makes its own system calls: node:net's streams cost more host CPU per collective than all the rest of an agent. */
export class Wire {
  /** The IP addresses of the two ends. */
  readonly ends: { local: string; remote: string };
  readonly watch: Watch;
  private readonly heartbeat: Heartbeat;
  private open = true;

  private readonly scratch = new Uint8Array(SCRATCH_BYTES);
  private readonly fields = new DataView(this.scratch.buffer);
  /** The bytes of an unfinished header, at the start of `scratch`. */
  private kept = 0;
  private sink: Sink | undefined;
  private filled = 0;
  private between = false;

  /** What the socket has yet to take, and beside each what to call when it has. */
  private readonly queue: Uint8Array[] = [];
  private readonly callbacks: ((() => void) | undefined)[] = [];
  private queuedBytes = 0;
  private flushDue = false;
  private full = false;

  /** Takes over a connected socket. */
  constructor(
    private readonly fd: number,
    private readonly handler: WireHandler,
  ) {
    this.ends = system().prepareStream(fd);
    this.watch = new (system().Watch)(fd, (events) => this.ready(events));
    this.watch.want(READABLE);
    this.heartbeat = new Heartbeat(
      () => this.send(Kind.HEARTBEAT, NO_SPAN),
      () => {
        // Lent pages are about to be their owner's to change, and must not arrive after that.
        system().resetOnClose(fd);
        this.close(`it has been silent for ${SILENCE_MS / 1000} s`);
      },
    );
  }

  /** `payload` must stay as it is until `sent`, which is called even if the connection closes. */
  send(kind: Kind, span: Span, payload?: Uint8Array, sent?: () => void): void {
    if (!this.open) return sent?.();
    // No entry is empty: a write of nothing returns 0, as if the connection had closed.
    this.queue.push(headerOf(kind, span));
    if (payload?.length) {
      this.queue.push(payload);
      this.callbacks.push(undefined);
    }
    this.callbacks.push(sent);
    this.queuedBytes += HEADER_BYTES + (payload?.length ?? 0);
    // All that one event causes leaves in one system call.
    if (this.flushDue) return;
    this.flushDue = true;
    void SETTLED.then(this.flushLater);
  }

  /** Finishes a record that a relay began. */
  readonly spill = (rest: Uint8Array): void => {
    this.queue.push(rest);
    this.callbacks.push(undefined);
    this.queuedBytes += rest.length;
    this.flush();
  };

  close(reason: string, hungUp = false): void {
    if (!this.open) return;
    this.open = false;
    this.heartbeat.stop();
    this.watch.close();
    this.sink?.done(false);
    this.sink = undefined;
    this.queue.length = 0;
    this.handler.closed(reason, hungUp);
    for (const sent of this.callbacks.splice(0)) sent?.();
  }

  private readonly flushLater = (): void => {
    this.flushDue = false;
    if (!this.full) this.flush();
    else if (this.queuedBytes > MAX_QUEUED_BYTES || this.queue.length > MAX_QUEUED_BUFFERS)
      this.close("it has stopped reading");
  };

  private ready(events: number): void {
    if (events < 0 || events & READABLE) this.read();
    if (events < 0) this.close("it closed the connection", true);
    else if (events & WRITABLE) this.flush();
    if (this.between !== (!this.sink && this.kept === 0)) this.watch.betweenMessages((this.between = !this.between));
  }

  /** Whether a system call moved nothing. Unless it would only have had to wait, the wire closes. */
  private stalled(result: number): boolean {
    if (result === 0 || result === -ECONNRESET || result === -EPIPE) this.close("it closed the connection", true);
    else if (result < 0 && result !== -EAGAIN && result !== -EINTR) this.close(getSystemErrorName(result));
    return result <= 0;
  }

  private flush(): void {
    const { queue } = this;
    let full = false;
    while (this.open && queue.length > 0 && !full) {
      const batch = queue.length > BUFFERS_PER_WRITE ? queue.slice(0, BUFFERS_PER_WRITE) : queue;
      let bytes = gather(this.fd, batch);
      if ((full = this.stalled(bytes))) break;
      this.queuedBytes -= bytes;
      let whole = 0;
      while (whole < batch.length && bytes >= batch[whole]!.length) bytes -= batch[whole++]!.length;
      if ((full = whole < batch.length)) queue[whole] = queue[whole]!.subarray(bytes);
      queue.splice(0, whole);
      for (const sent of this.callbacks.splice(0, whole)) sent?.();
    }
    if (full !== this.full) this.watch.want(full ? READABLE | WRITABLE : READABLE);
    this.full = full;
  }

  /** One call takes the rest of a payload, and the records after it. */
  private read(): void {
    for (let reads = 0; this.open && reads < READS_PER_EVENT; reads++) {
      const { sink, kept } = this;
      const wanted = sink ? sink.bytes.length - this.filled : 0;
      const room = kept > 0 ? this.scratch.subarray(kept) : this.scratch;
      const bytes = system().readv(this.fd, sink ? [sink.bytes.subarray(this.filled), room] : [room]);
      if (this.stalled(bytes)) return;
      this.heartbeat.heard();
      try {
        if (sink) this.fill(sink, Math.min(bytes, wanted));
        if (bytes > wanted) this.parse(kept + bytes - wanted);
      } catch (error) {
        return this.close(`it broke the protocol: ${messageOf(error)}`);
      }
      if (bytes < wanted + room.length) return;
      // What that read set off is still in cache.
      if (!this.full) this.flush();
    }
  }

  private fill(sink: Sink, bytes: number): void {
    if ((this.filled += bytes) < sink.bytes.length) return;
    this.sink = undefined;
    this.filled = 0;
    sink.done(true);
  }

  private parse(end: number): void {
    const { scratch, fields } = this;
    let at = 0;
    while (this.open && end - at >= HEADER_BYTES) {
      const span = {
        offset: fields.getUint16(at + 2, true) + fields.getUint32(at + 4, true) * 2 ** 16,
        region: fields.getUint32(at + 8, true),
        length: fields.getUint32(at + 12, true),
      };
      const sink = (this.sink = this.handler.record(fields.getUint16(at, true), span));
      at += HEADER_BYTES;
      if (!sink) continue;
      const copied = Math.min(sink.bytes.length, end - at);
      sink.bytes.set(scratch.subarray(at, (at += copied)));
      this.fill(sink, copied);
    }
    this.kept = end - at;
    if (this.kept > 0) scratch.copyWithin(0, at, end);
  }
}
