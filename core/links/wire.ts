// Records on a TCP connection: a 16-byte header, then perhaps a payload, which is read straight into its destination.
//
//   u16 kind | u48 offset | u32 region | u32 length      (little-endian)
import { Socket, type SocketConstructorOpts } from "node:net";
import { messageOf } from "../../proto/errors.js";
import { Heartbeat, SILENCE_MS } from "../../proto/heartbeat.js";
import type { Span } from "../../proto/internal.js";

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
}

const HEADER_BYTES = 16;
/** What follows a header in the same read has to be copied, so this is kept small beside a chunk. */
const SCRATCH_BYTES = 4096;
/** Credits and call limits keep a healthy connection far below this. */
const MAX_QUEUED_BYTES = 2 ** 30;
export const NO_SPAN: Span = { region: 0, offset: 0, length: 0 };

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

export class Wire {
  /** The IP addresses of the two ends. */
  readonly ends: { local: string; remote: string };
  private readonly socket: Socket;
  private readonly heartbeat: Heartbeat;
  private readonly scratch = Buffer.allocUnsafeSlow(SCRATCH_BYTES);
  /** The bytes of an unfinished header, at the start of `scratch`. */
  private kept = 0;
  private sink: Sink | undefined;
  private filled = 0;
  private corked = false;
  private open = true;

  /** Takes over a connected socket. */
  constructor(
    fd: number,
    private readonly handler: WireHandler,
  ) {
    const onread = { buffer: () => this.nextBuffer(), callback: (bytes: number) => this.received(bytes) };
    this.socket = new Socket({ fd, readable: true, writable: true, onread } as SocketConstructorOpts);
    this.socket.setNoDelay(true);
    const plain = (ip = ""): string => ip.replace(/^::ffff:/, "");
    this.ends = { local: plain(this.socket.localAddress), remote: plain(this.socket.remoteAddress) };
    this.socket.on("end", () => this.close("it closed the connection", true));
    this.socket.on("error", ({ code, message }: NodeJS.ErrnoException) => {
      const reset = code === "ECONNRESET" || code === "EPIPE";
      this.close(reset ? "it closed the connection" : message, reset);
    });
    this.heartbeat = new Heartbeat(
      () => this.send(Kind.HEARTBEAT, NO_SPAN),
      () => this.close(`it has been silent for ${SILENCE_MS / 1000} s`),
    );
  }

  /** `payload` must stay as it is until `sent`, which is called even if the connection closes. */
  send(kind: Kind, { region, offset, length }: Span, payload?: Uint8Array, sent?: () => void): void {
    if (!this.open) return sent?.();
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    header.writeUInt16LE(kind, 0);
    header.writeUIntLE(offset, 2, 6);
    header.writeUInt32LE(region, 8);
    header.writeUInt32LE(length, 12);
    // All that one event causes leaves in one system call.
    if (!this.corked) {
      this.corked = true;
      this.socket.cork();
      process.nextTick(this.flush);
    }
    this.socket.write(header);
    if (payload) this.socket.write(payload, sent);
  }

  close(reason: string, hungUp = false): void {
    if (!this.open) return;
    this.open = false;
    this.heartbeat.stop();
    this.socket.destroy();
    this.sink?.done(false);
    this.sink = undefined;
    this.handler.closed(reason, hungUp);
  }

  private readonly flush = (): void => {
    this.corked = false;
    this.socket.uncork();
    if (this.socket.writableLength > MAX_QUEUED_BYTES) this.close("it has stopped reading");
  };

  private nextBuffer(): Uint8Array {
    return this.sink ? this.sink.bytes.subarray(this.filled) : this.scratch.subarray(this.kept);
  }

  private received(bytes: number): boolean {
    this.heartbeat.heard();
    try {
      if (this.sink) this.fill(this.sink, bytes);
      else this.parse(this.kept + bytes);
    } catch (error) {
      this.close(`it broke the protocol: ${messageOf(error)}`);
    }
    return true;
  }

  private fill(sink: Sink, bytes: number): void {
    if ((this.filled += bytes) < sink.bytes.length) return;
    this.sink = undefined;
    this.filled = 0;
    sink.done(true);
  }

  private parse(end: number): void {
    const { scratch } = this;
    let at = 0;
    while (this.open && end - at >= HEADER_BYTES) {
      const span = {
        offset: scratch.readUIntLE(at + 2, 6),
        region: scratch.readUInt32LE(at + 8),
        length: scratch.readUInt32LE(at + 12),
      };
      const sink = (this.sink = this.handler.record(scratch.readUInt16LE(at), span));
      at += HEADER_BYTES;
      if (!sink) continue;
      const copied = scratch.copy(sink.bytes, 0, at, end);
      at += copied;
      this.fill(sink, copied);
    }
    this.kept = scratch.copy(scratch, 0, at, end);
  }
}
