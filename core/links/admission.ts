// How a data connection opens. The dialler sends "OFRD" and a one-time token, which it got over mutual TLS, and says
// no more until the listener has spoken.
import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import { OfframpError } from "../../proto/errors.js";
import { formatAddress, type Address } from "../../proto/grpc.js";
import { system, takeDescriptor } from "../native/system.js";
import { dial } from "../platform/dial.js";
import { WaitingRoom } from "../platform/listeners.js";
import { DmaLink } from "./dma-link.js";
import { TcpLink } from "./tcp-link.js";

const LINKS = { tcp: TcpLink, dma: DmaLink };
export type LinkKind = keyof typeof LINKS;

const MAGIC = Buffer.from("OFRD");
const TOKEN_BYTES = 32;
export const ADMISSION_MS = 10_000;

/** The tokens that an agent has issued, and the door at which they are shown. */
export class Admissions {
  private readonly expected = new Map<string, (fd: number) => void>();
  private readonly waiting = new WaitingRoom();

  /** Returns a token that admits one connection, within ADMISSION_MS. `admitted` must give the link its handler. */
  issue(kind: LinkKind, admitted: (link: TcpLink) => void): Uint8Array {
    const token = randomBytes(TOKEN_BYTES);
    const key = Buffer.concat([MAGIC, token]).toString("hex");
    const expiry = setTimeout(() => this.expected.delete(key), ADMISSION_MS).unref();
    this.expected.set(key, (fd) => {
      clearTimeout(expiry);
      const link = new LINKS[kind](fd);
      link.greet();
      admitted(link);
    });
    return token;
  }

  accept(socket: Socket): void {
    this.waiting.enter(socket);
    socket.on("readable", () => {
      const key = (socket.read(MAGIC.length + TOKEN_BYTES) as Buffer | null)?.toString("hex");
      if (key === undefined) return;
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
  kind: LinkKind,
  { to, from, token }: { to: Address; from?: string; token: Uint8Array },
  admitted: (link: TcpLink) => void,
): Promise<void> {
  const fd = await dial(to, from);
  system().send(fd, Buffer.concat([MAGIC, token]), -1, 0);
  const link = new LINKS[kind](fd);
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
