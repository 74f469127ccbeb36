// Links whose two ends are both in this process.
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { DmaLink } from "../../../core/links/dma-link.js";
import type { Closure, Link } from "../../../core/links/link.js";
import { LocalLink } from "../../../core/links/local-link.js";
import { TcpLink } from "../../../core/links/tcp-link.js";
import { takeDescriptor } from "../../../core/native/system.js";
import { Frame, type Span } from "../../../proto/internal.js";

export const SOCKET_LINKS = { tcp: TcpLink, dma: DmaLink };

/** A connection on loopback: a descriptor for a link, and the socket at its other end. */
export async function connection(): Promise<[number, Socket]> {
  const server = createServer({ pauseOnConnect: true }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const socket = connect((server.address() as AddressInfo).port, "127.0.0.1").setNoDelay(true);
  const [[accepted]] = await Promise.all([once(server, "connection"), once(socket, "connect")]);
  server.close();
  return [takeDescriptor(accepted), socket.on("error", () => {})];
}

export async function linkPair(kind: Link["kind"]): Promise<[Link, Link]> {
  if (kind === "local") return LocalLink.pair();
  const [fd, socket] = await connection();
  return [new SOCKET_LINKS[kind](fd), new SOCKET_LINKS[kind](takeDescriptor(socket))];
}

/** Gives a link a handler that keeps what it is told. */
export function listen(link: Link, onFrame: (frame: Frame) => void = () => {}) {
  const frames: Frame[] = [];
  const closed = new Promise<Closure>((closed) => {
    link.handler = { frame: (frame) => void (frames.push(frame), onFrame(frame)), closed };
  });
  return { frames, closed };
}

/** A record as the comment in wire.ts lays it out, written without its code. */
export function record(kind: number, { region, offset, length }: Span, payload: Uint8Array = Buffer.alloc(0)) {
  const header = Buffer.alloc(16);
  header.writeUInt16LE(kind, 0);
  header.writeUIntLE(offset, 2, 6);
  header.writeUInt32LE(region, 8);
  header.writeUInt32LE(length, 12);
  return Buffer.concat([header, payload]);
}

export const frameRecord = (bytes: Uint8Array) => record(1, { region: 0, offset: 0, length: bytes.length }, bytes);

/** A frame that is only a name. */
export const marker = (group: string) => Frame.create({ group });
