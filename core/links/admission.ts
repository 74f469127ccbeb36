// How a data connection opens. The dialler sends "OFRD" and a one-time token, which it got over mutual TLS, and says
// no more until the listener has spoken.
import { createHash, randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import { OfframpError } from "../../proto/errors.js";
import { formatAddress, type Address } from "../../proto/grpc.js";
import { system, takeDescriptor } from "../native/system.js";
import { dial } from "../platform/dial.js";
import { WaitingRoom, quietMs } from "../platform/listeners.js";
import type { Plane } from "../plane/plane.js";
import { Link, type LinkKind } from "./link.js";

const MAGIC = Buffer.from("OFRD");
const TOKEN_BYTES = 32;

/** How long making a link may take: a stall of either side, and then a fallback from RDMA to TCP. */
export const admissionMs = (silenceSeconds: number): number => 1000 * (silenceSeconds + 10);

export const newToken = (): Uint8Array => randomBytes(TOKEN_BYTES);

const sha256 = (bytes: Uint8Array): Buffer => createHash("sha256").update(bytes).digest();
/** Lets a listener know a token when it sees it. */
export const digestOf = (token: Uint8Array): Uint8Array => sha256(Buffer.concat([MAGIC, token]));

/** Connects and shows the token. Returns the descriptor. */
export async function knock(to: Address, from: string | undefined, token: Uint8Array): Promise<number> {
  const fd = await dial(to, from);
  system().send(fd, Buffer.concat([MAGIC, token]), -1);
  return fd;
}

/** The tokens that an agent has issued, and the door at which they are shown. */
export class Admissions {
  private readonly expected = new Map<string, (fd: number) => void>();
  private readonly waiting: WaitingRoom;

  constructor(readonly plane: Plane) {
    this.waiting = new WaitingRoom(quietMs(plane.silenceSeconds));
  }

  /** Returns a token that admits one connection, within `admissionMs`. `admitted` must give the link its handler. */
  issue(kind: LinkKind, admitted: (link: Link) => void): Uint8Array {
    const token = newToken();
    this.expect(digestOf(token), (fd) => admitted(Link.over(this.plane, kind, fd, false)));
    return token;
  }

  /** Likewise for a token that the dialler chose. `admitted` owns the descriptor. */
  expect(digest: Uint8Array, admitted: (fd: number) => void): void {
    const key = Buffer.from(digest).toString("hex");
    const expiry = setTimeout(() => this.expected.delete(key), admissionMs(this.plane.silenceSeconds)).unref();
    this.expected.set(key, (fd) => {
      clearTimeout(expiry);
      admitted(fd);
    });
  }

  accept(socket: Socket): void {
    this.waiting.enter(socket);
    socket.on("readable", () => {
      const opening = socket.read(MAGIC.length + TOKEN_BYTES) as Buffer | null;
      if (opening === null) return;
      const key = sha256(opening).toString("hex");
      const admit = this.expected.get(key);
      this.expected.delete(key);
      try {
        admit?.(takeDescriptor(socket));
      } catch (error) {
        socket.destroy(error as Error);
      }
      socket.destroy();
    });
  }
}

/** `admitted` runs before the first frame can, and must give the link its handler. */
export async function dialLink(
  plane: Plane,
  kind: LinkKind,
  { to, from, token }: { to: Address; from?: string; token: Uint8Array },
  admitted: (link: Link) => void,
): Promise<void> {
  const link = Link.over(plane, kind, await knock(to, from, token), true);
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
