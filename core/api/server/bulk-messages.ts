// Frames large gRPC messages in reused buffers. By default grpc-js allocates each message and copies it twice, which
// for megabytes costs several times as much as the socket. This file relies on undocumented parts of grpc-js, so
// package.json holds that library to one minor version.
import type { ServerHttp2Stream } from "node:http2";
import type { ServerInterceptingCall, ServerInterceptor } from "@grpc/grpc-js";
import protobuf from "protobufjs/minimal.js";
import { CollectivesClient } from "../../../common/api.js";
import { MAX_MESSAGE_BYTES } from "../../../common/limits.js";
import { noteGarbage } from "../../platform/garbage.js";
import type { Stream } from "./handlers.js";

/** A gRPC message starts with a compression flag and its length. */
const PREFIX_BYTES = 5;
/** Room for a piece of 1 MiB and the fields around it. Messages of at least a quarter of that use spare buffers. */
const SPARE_BYTES = 2 ** 20 + 2 ** 16;
const MAX_SPARES = 16;

/** grpc-js's BaseServerInterceptingCall. */
interface BaseCall {
  readonly stream: ServerHttp2Stream;
  decoder: { write(chunk: Buffer): Buffer[] };
  serializeMessage(framed: Buffer): Buffer;
}

/** An encoded message, in pieces. */
export type Parts = readonly Uint8Array[];

const spares: ArrayBuffer[] = [];
const borrowed = new WeakSet<ArrayBufferLike>();

/** Returns uninitialized memory. Pass it to `recycle` when done. */
function borrow(length: number): Buffer {
  if (length > SPARE_BYTES || length < SPARE_BYTES / 4) return Buffer.allocUnsafe(length);
  const memory = spares.pop() ?? Buffer.allocUnsafeSlow(SPARE_BYTES).buffer;
  borrowed.add(memory);
  return Buffer.from(memory, 0, length);
}

/** Ignores bytes that did not come from `borrow`. */
export function recycle({ buffer }: Uint8Array): void {
  if (borrowed.delete(buffer) && spares.length < MAX_SPARES) spares.push(buffer as ArrayBuffer);
}

/** Splits a stream into messages, each with its prefix. */
class Decoder {
  private readonly prefix = Buffer.alloc(PREFIX_BYTES);
  /** The buffer being filled: first the prefix, and then the message. */
  private target: Buffer = this.prefix;
  private filled = 0;

  write(chunk: Buffer): Buffer[] {
    const messages: Buffer[] = [];
    for (let at = 0; at < chunk.length;) {
      const copied = chunk.copy(this.target, this.filled, at);
      at += copied;
      this.filled += copied;
      if (this.target === this.prefix && this.filled === PREFIX_BYTES) this.beginMessage();
      if (this.filled < this.target.length) continue;
      messages.push(this.target);
      [this.target, this.filled] = [this.prefix, 0];
    }
    noteGarbage(chunk.length);
    return messages;
  }

  private beginMessage(): void {
    const length = this.prefix.readUInt32BE(1);
    if (length > MAX_MESSAGE_BYTES) throw new Error(tooLong(length));
    this.prefix.copy((this.target = borrow(PREFIX_BYTES + length)));
  }
}

const tooLong = (length: number): string =>
  `a message has ${length} bytes, and may have ${MAX_MESSAGE_BYTES}; send the data in pieces, with CallStream or Write`;

function gather(parts: Parts, length = lengthOf(parts)): Buffer {
  const whole = borrow(length);
  parts.reduce((at, part) => (whole.set(part, at), at + part.length), 0);
  return whole;
}

const lengthOf = (parts: Parts): number => parts.reduce((total, { length }) => total + length, 0);

/** Applies to the Collectives service. Its streams must send with `sendParts`, and may `recycle` their requests. */
export const bulkMessages: ServerInterceptor = ({ path, responseStream }, call) => {
  if (path.startsWith(`/${CollectivesClient.serviceName}/`)) {
    const base = call as unknown as BaseCall;
    base.decoder = new Decoder();
    if (responseStream) base.serializeMessage = (framed) => framed;
  }
  return call as ServerInterceptingCall;
};

/** Copies the parts and sends them. Returns the bytes queued. If the stream ends, `sent` may never be called. */
export function sendParts(stream: Stream<Buffer, Buffer>, parts: Parts, sent?: () => void): number {
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(lengthOf(parts), 1);
  const framed = gather([prefix, ...parts]);
  stream.send(framed, () => {
    // Node cancels the write of a stream that was reset, though the socket may still be sending from it.
    const { closed, destroyed } = http2StreamOf(stream.call);
    if (!closed && !destroyed) recycle(framed);
    sent?.();
  });
  return borrowed.has(framed.buffer) ? SPARE_BYTES : framed.length;
}

/** Works for unary calls and for streams. */
export const http2StreamOf = (call: object): ServerHttp2Stream => (call as { call: BaseCall }).call.stream;

const LENGTH_DELIMITED = 2;

/** A protobuf field of bytes, which are not copied. */
export const bytesField = (field: number, bytes: Uint8Array): Parts => [
  protobuf.Writer.create()
    .uint32((field << 3) | LENGTH_DELIMITED)
    .uint32(bytes.length)
    .finish(),
  bytes,
];
