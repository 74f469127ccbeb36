// Left to itself, grpc-js gives each message new memory, and copies it twice. For megabytes that costs several times
// what the socket does. So this takes over the framing of one call, by way of parts of grpc-js that it does not document.
import type { ServerHttp2Stream } from "node:http2";
import type { ServerInterceptingCall, ServerInterceptor } from "@grpc/grpc-js";
import protobuf from "protobufjs/minimal.js";
import { CollectivesClient } from "../../../common/api.js";
import { MAX_MESSAGE_BYTES } from "../../../common/limits.js";
import { noteGarbage } from "../../platform/garbage.js";
import type { Stream } from "./handlers.js";

/** A flag for compression, and the length. */
const PREFIX_BYTES = 5;
/** Room for a piece of 1 MiB and the fields around it. Messages of at least a quarter of that use spare buffers. */
const SPARE_BYTES = 2 ** 20 + 2 ** 16;
const MOST_SPARES = 16;

/** grpc-js's BaseServerInterceptingCall. */
interface BaseCall {
  readonly stream: ServerHttp2Stream;
  decoder: { write(chunk: Buffer): Buffer[] };
  serializeMessage(framed: Buffer): Buffer;
}

/** An encoded message, in pieces. */
export type Parts = readonly Uint8Array[];

const spares: ArrayBuffer[] = [];
const lent = new WeakSet<ArrayBufferLike>();

/** Memory that is not zeroed. Give it to `recycle` when done. */
function borrow(length: number): Buffer {
  if (length > SPARE_BYTES || length < SPARE_BYTES / 4) return Buffer.allocUnsafe(length);
  const memory = spares.pop() ?? Buffer.allocUnsafeSlow(SPARE_BYTES).buffer;
  lent.add(memory);
  return Buffer.from(memory, 0, length);
}

/** Takes any bytes, and ignores those that were not borrowed. */
export function recycle({ buffer }: Uint8Array): void {
  if (lent.delete(buffer) && spares.length < MOST_SPARES) spares.push(buffer as ArrayBuffer);
}

/** Splits a stream into messages, each with its prefix. */
class Decoder {
  private readonly prefix = Buffer.alloc(PREFIX_BYTES);
  /** The prefix until that is whole, and then the message. */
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

/** In the Collectives service, a stream's requests are for `recycle`, and its responses go through `sendParts`. */
export const bulkMessages: ServerInterceptor = ({ path, responseStream }, call) => {
  if (path.startsWith(`/${CollectivesClient.serviceName}/`)) {
    const base = call as unknown as BaseCall;
    base.decoder = new Decoder();
    if (responseStream) base.serializeMessage = (framed) => framed;
  }
  return call as ServerInterceptingCall;
};

/** Copies the parts at once. Returns the bytes that are queued until `sent`, which an ended stream may never call. */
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
  return lent.has(framed.buffer) ? SPARE_BYTES : framed.length;
}

/** For a unary call or a stream. */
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
