// Identifies callers: a local process by its uid, and a remote one by its certificate.
import type { Socket } from "node:net";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { ServerUnaryCall } from "@grpc/grpc-js";
import { Side } from "../../../common/api.js";
import { OfframpError } from "../../../common/errors.js";
import { READABLE, system } from "../../native/system.js";
import { parseIdentity } from "../../platform/tls/identity.js";
import type { AgentIdentity } from "../../platform/tls/tls.js";

const USER_CACHE_MS = 60_000;
const UNIX_PEER = "unix";

export interface User {
  readonly kind: "user";
  readonly user: string;
  /** 0 on another machine, or in a process namespace that the agent cannot see. */
  readonly pid: number;
  /** Unset on another machine. */
  readonly uid?: number;
}

export type Rpc = Pick<ServerUnaryCall<unknown, unknown>, "getPeer" | "getAuthContext">;

/** Name lookups run on Node's four worker threads, so a burst of connections shares one lookup. */
const names = new Map<number, Promise<string>>();

function nameOfUid(uid: number): Promise<string> {
  let name = names.get(uid);
  if (name) return name;
  names.set(uid, (name = system().userName(uid)));
  void name.then(() => setTimeout(() => names.delete(uid), USER_CACHE_MS).unref());
  return name;
}

export async function localUser({ uid, pid }: { uid: number; pid: number }, timeoutMs: number): Promise<User> {
  const lookup = new AbortController();
  const late = sleep(timeoutMs, undefined, { signal: lookup.signal });
  const name = await Promise.race([nameOfUid(uid), late]).finally(() => lookup.abort());
  if (name === undefined) throw new OfframpError("UNAVAILABLE", `looking up the name of uid ${uid} timed out`);
  return { kind: "user", user: name || `uid:${uid}`, pid, uid };
}

/**
 * Calls `exited` when the process exits, and returns a function that stops watching. The socket alone is not enough,
 * because a forked child keeps it open. Linux before 5.3 has no pidfds, so there only the socket shows an exit.
 */
export function watchExit(pid: number, exited: () => void): () => void {
  const fd = pid > 0 ? system().openProcess(pid) : -1;
  if (fd === -constants.errno.ESRCH) {
    const soon = setImmediate(exited);
    return () => clearImmediate(soon);
  }
  if (fd < 0) return () => {};
  const watch = new (system().Watch)(fd, () => {
    watch.close();
    exited();
  });
  watch.want(READABLE);
  return () => watch.close();
}

export class Callers {
  private readonly local = new Map<string, User>();
  private connections = 0;

  /** grpc-js shows a handler only a socket's address and port, so a made-up port serves as the key to its user. */
  label(socket: Socket, user: User): void {
    const remotePort = ++this.connections;
    Object.defineProperties(socket, { remoteAddress: { value: UNIX_PEER }, remotePort: { value: remotePort } });
    const peer = `${UNIX_PEER}:${remotePort}`;
    this.local.set(peer, user);
    socket.on("close", () => this.local.delete(peer));
  }

  of(rpc: Rpc): User | AgentIdentity {
    const caller =
      this.local.get(rpc.getPeer()) ?? parseIdentity(rpc.getAuthContext().sslPeerCertificate?.subjectaltname);
    if (!caller) throw denied("the caller's certificate names no Offramp user or agent");
    return "name" in caller ? { kind: "user", user: caller.name, pid: 0 } : caller;
  }

  user(rpc: Rpc): User {
    const caller = this.of(rpc);
    if (caller.kind !== "user") throw denied("this needs a user's certificate, and an agent's was shown");
    return caller;
  }

  agent(rpc: Rpc): AgentIdentity {
    const caller = this.of(rpc);
    if (caller.kind !== "agent") throw denied("only agents may call this");
    return caller;
  }
}

/**
 * An administrator is root or the agent's own user. A host's certificate counts as root on that node. A DPU's
 * certificate does not, because the card and its host may have different administrators.
 */
export function isAdmin(caller: User | AgentIdentity): boolean {
  if (caller.kind === "agent") return caller.side === Side.HOST;
  return caller.uid === undefined ? caller.user === "root" : caller.uid === 0 || caller.uid === process.getuid!();
}

export const denied = (message: string): OfframpError => new OfframpError("PERMISSION_DENIED", message);
