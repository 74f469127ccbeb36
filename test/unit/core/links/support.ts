// Links whose two ends are both in this process, and plain sockets that play one end.
import { createCipheriv } from "node:crypto";
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { onTestFinished, vi } from "vitest";
import { Link, type CloseInfo } from "../../../../core/links/link.js";
import { Region, viewOf, type LocalSpan } from "../../../../core/memory/region.js";
import { takeDescriptor } from "../../../../core/native/system.js";
import { Copy, type Bytes, type Flow, type Pace } from "../../../../core/plane/copy.js";
import { Plane, type Fault } from "../../../../core/plane/plane.js";
import { SILENCE_SECONDS } from "../../../support/silence.js";
import { Frame, type Span } from "../../../../common/agents/internal.js";

export const PATIENCE = { timeout: 30_000, interval: 2 };

export const newPlane = (threads = 1, stagingBytes = 256 * 2 ** 20) =>
  new Plane(stagingBytes, threads, undefined, SILENCE_SECONDS);

/** A connection on loopback: a descriptor for a link, and the socket at its other end, which is not yet reading. */
export async function connection(): Promise<[number, Socket]> {
  const server = createServer({ pauseOnConnect: true, noDelay: true }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const socket = connect((server.address() as AddressInfo).port, "127.0.0.1");
  const [[accepted]] = await Promise.all([once(server, "connection"), once(socket, "connect")]);
  server.close();
  return [takeDescriptor(socket), accepted.on("error", () => {})];
}

export async function linkPair(kind: Link["kind"], near: Plane, far = near): Promise<[Link, Link]> {
  if (kind === "local") return Link.pair(near);
  const [fd, socket] = await connection();
  return [Link.over(near, kind, fd, true), Link.over(far, kind, takeDescriptor(socket), false)];
}

export const closeAfterTest = (...links: Link[]) =>
  onTestFinished(() => links.forEach((link) => link.close("the test is over")));

/** Gives a link a handler that keeps what it is told. */
export function listen(link: Link, onFrame: (frame: Frame) => void = () => {}) {
  const frames: Frame[] = [];
  const closed = new Promise<CloseInfo>((closed) => {
    link.handler = { frame: (frame) => void (frames.push(frame), onFrame(frame)), closed };
  });
  return { frames, closed };
}

/** A frame that is only a name. */
export const marker = (group: string) => Frame.create({ group });

export const noise = (seed: number, length: number) =>
  createCipheriv("aes-128-ctr", Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(length));

export const holds = (span: LocalSpan, bytes: Buffer) => bytes.equals(viewOf(span));

/** A region for this test, of zeros or else of noise. */
export function memory(length: number, seed?: number): LocalSpan {
  const region = Region.createShared(length);
  onTestFinished(() => region.release());
  if (seed !== undefined) region.view(0, length).set(noise(seed, length));
  return { region, offset: 0, length };
}

/** Starts a copy, and keeps what its handler is told. */
export function startCopy(plane: Plane, from: Bytes | Flow, to: Bytes | Flow, pace: Partial<Pace> = {}) {
  const heard: string[] = [];
  let copy!: Copy;
  const done = new Promise<Fault | undefined>((resolve) => {
    const handler = {
      started: () => heard.push("started"),
      done: (fault?: Fault) => (heard.push(fault?.cause ?? "done"), resolve(fault)),
    };
    copy = new Copy(plane, from, to, { chunkBytes: 64, window: 2, stripes: 1, ...pace }, handler);
  });
  copy.start();
  return { heard, done, stop: () => copy.stop() };
}

/** Makes the link the way to an engine. Returns the far ends of copies with it, by their number. */
export function flowsOver({ plane, id }: Link) {
  const peer = `behind link ${id}`;
  plane.driven.route(peer, id, true);
  return (flow: number): Flow => ({ peer, owner: 0, key: 1, flow });
}

/** From here on, the layouts in core/native/plane/transports/wire.h and link.h, written without their code. */
export const Kind = {
  HEARTBEAT: 0,
  FRAME: 1,
  WRITE: 2,
  READ: 3,
  DATA: 4,
  REFUSED: 5,
  SHARE: 6,
  CONTROLS: 10,
  MESSAGE: 11,
};
export const Control = { CREDIT: 1, CANCEL: 2, DECLINE: 3 };

/** The high byte of `kind` counts acknowledgements. */
export function record(kind: number, { region, offset, length }: Span, payload: Uint8Array = Buffer.alloc(0)) {
  const header = Buffer.alloc(16);
  header.writeUInt16LE(kind, 0);
  header.writeUIntLE(offset, 2, 6);
  header.writeUInt32LE(region, 8);
  header.writeUInt32LE(length, 12);
  return Buffer.concat([header, payload]);
}

/** A record whose length is its payload's. */
export const recordWith = (kind: number, payload: Uint8Array, key = 0) =>
  record(kind, { region: key, offset: 0, length: payload.length }, payload);

export function control(kind: number, { ticket = 0, key = 1, flow = 1, message = 0, length = 0 } = {}) {
  const bytes = Buffer.alloc(48);
  bytes.writeUInt32LE(kind, 0);
  bytes.writeUInt32LE(ticket, 4);
  [key, flow, message].forEach((word, index) => bytes.writeBigUInt64LE(BigInt(word), 8 + 8 * index));
  bytes.writeUInt32LE(length, 44);
  return bytes;
}

export const controls = (...all: Buffer[]) => recordWith(Kind.CONTROLS, Buffer.concat(all));

/** Starts to read a socket. Returns what waits for the next whole record that is no heartbeat. */
export function readRecords(socket: Socket) {
  const chunks: Buffer[] = [];
  socket.on("data", (bytes: Buffer) => chunks.push(bytes)).resume();
  const take = (): Buffer | undefined => {
    const bytes = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
    chunks.splice(0, Infinity, bytes);
    if (bytes.length < 16) return undefined;
    const end = 16 + ([Kind.READ, Kind.REFUSED].includes(bytes[0]) ? 0 : bytes.readUInt32LE(12));
    if (bytes.length < end) return undefined;
    chunks[0] = bytes.subarray(end);
    return bytes[0] === Kind.HEARTBEAT ? take() : bytes.subarray(0, end);
  };
  return async () => take() ?? (await vi.waitUntil(take, PATIENCE));
}
