// Opens a data connection. The dialler sends "OFRD" and a one-time token, which it got over mutual TLS, and then waits
// for the listener to speak. Every kind of link starts with this TCP connection.
import { createHash, randomBytes } from "node:crypto";
import { constants } from "node:os";
import { OfframpError } from "../../common/errors.js";
import { formatAddress, type Address } from "../../common/grpc/grpc.js";
import { READABLE, system } from "../native/system.js";
import { dial } from "../platform/network/dial.js";
import { PendingConnections, idleTimeoutMs } from "../platform/network/listeners.js";
import type { Plane } from "../plane/plane.js";
import { Link, type LinkKind } from "./link.js";

const MAGIC = Buffer.from("OFRD");
const TOKEN_BYTES = 32;

/** How long making a link may take: a stall of either side, and then a fallback from RDMA to TCP. */
export const admissionMs = (silenceSeconds: number): number => 1000 * (silenceSeconds + 10);

export const newToken = (): Uint8Array => randomBytes(TOKEN_BYTES);

const sha256 = (bytes: Uint8Array): Buffer => createHash("sha256").update(bytes).digest();
/** The digest lets a listener recognise a token without being sent it in advance. */
export const digestOf = (token: Uint8Array): Uint8Array => sha256(Buffer.concat([MAGIC, token]));

/** Connects and sends the token. Returns the descriptor. */
export async function dialWithToken(to: Address, from: string | undefined, token: Uint8Array): Promise<number> {
  const fd = await dial(to, from);
  system().send(fd, Buffer.concat([MAGIC, token]), -1);
  return fd;
}

/** Checks incoming data connections against the tokens that this agent expects. */
export class Admissions {
  private readonly expected = new Map<string, (fd: number) => void>();
  private readonly waiting: PendingConnections;

  constructor(readonly plane: Plane) {
    this.waiting = new PendingConnections(idleTimeoutMs(plane.silenceSeconds));
  }

  /** Returns a token that admits one connection, within `admissionMs`. `admitted` must give the link its handler. */
  issue(kind: LinkKind, admitted: (link: Link) => void): Uint8Array {
    const token = newToken();
    this.expect(digestOf(token), (fd) => admitted(Link.over(this.plane, kind, fd, false)));
    return token;
  }

  /** Admits one connection with a token that the dialler chose. `admitted` owns the descriptor. */
  expect(digest: Uint8Array, admitted: (fd: number) => void): void {
    const key = Buffer.from(digest).toString("hex");
    const expiry = setTimeout(() => this.expected.delete(key), admissionMs(this.plane.silenceSeconds)).unref();
    this.expected.set(key, (fd) => {
      clearTimeout(expiry);
      admitted(fd);
    });
  }

  /** Takes over the descriptor. */
  accept(fd: number): void {
    const opening = Buffer.alloc(MAGIC.length + TOKEN_BYTES);
    let received = 0;
    /** Returns true once the token is complete or the connection has failed. */
    const read = (): boolean => {
      const more = system().receive(fd, opening.subarray(received), []);
      if (more > 0) received += more;
      return received === opening.length || (more <= 0 && more !== -constants.errno.EAGAIN);
    };
    if (read()) return received === opening.length ? this.admit(fd, opening) : system().close(fd);
    const connection = { destroy: () => watch.close() };
    const watch = new (system().Watch)(fd, (events) => {
      if (events >= 0 && !read()) return;
      this.waiting.delete(connection);
      try {
        if (received === opening.length) this.admit(system().duplicate(fd), opening);
      } catch {
        // Out of descriptors. The dialler sees the connection close.
      }
      watch.close();
    });
    watch.want(READABLE);
    watch.keepAlive(false);
    this.waiting.add(connection);
  }

  private admit(fd: number, opening: Buffer): void {
    const key = sha256(opening).toString("hex");
    const admitted = this.expected.get(key);
    this.expected.delete(key);
    try {
      if (admitted) admitted(fd);
      else system().close(fd);
    } catch {
      // A link that could not be created has closed its descriptor, so the dialler sees the failure.
    }
  }
}

/** Dials a link. `admitted` runs before the first frame is delivered, and must give the link its handler. */
export async function dialLink(
  plane: Plane,
  kind: LinkKind,
  { to, from, token }: { to: Address; from?: string; token: Uint8Array },
  admitted: (link: Link) => void,
): Promise<void> {
  const link = Link.over(plane, kind, await dialWithToken(to, from, token), true);
  await new Promise<void>((resolve, reject) => {
    link.handler = {
      frame: () => {},
      closed: ({ reason }) =>
        reject(new OfframpError("UNAVAILABLE", `${formatAddress(to)} did not admit us: ${reason}`)),
    };
    link.onOpen = () => {
      admitted(link);
      resolve();
    };
  });
}
