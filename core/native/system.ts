// The system calls that Node lacks. The C++ is in system/.
import type { Server, Socket } from "node:net";
import { loadAddon } from "./addons.js";

export const READABLE = 1;
export const WRITABLE = 2;

export interface Watch {
  /** READABLE, WRITABLE, both or neither. */
  want(events: number): void;
  /** Whether the watch keeps the process running. A new watch does. */
  keepAlive(keep: boolean): void;
  /** Lets the data plane serve the descriptor without waking JavaScript. */
  share(): object;
  /** Also closes the descriptor. */
  close(): void;
}

/** Whole pages of an open file. */
export interface FilePiece {
  readonly fd: number;
  readonly offset: number;
  readonly length: number;
}

interface System {
  /** Zeroed, and sealed at that length. Its pages are not yet reserved. */
  createMemfd(length: number): number;
  /** Takes the pages now, so that a lack of memory is an error here and not a signal later. */
  reserve(fd: number, length: number): Promise<void>;
  /** Throws unless it is a memfd sealed against shrinking. */
  sizeOfMemfd(fd: number): number;
  /** A new file that only this process's user and `uid` can open. The descriptor holds a shared lock on it. */
  createSharedFile(path: string, length: number, uid: number): number;
  /** The four `map` functions return a mapping's id. This one takes only a sealed memfd. */
  mapShared(fd: number, length: number): number;
  /** Survives the file's truncation; see system/truncation.h. */
  mapSharedFile(fd: number, length: number): number;
  mapPrivate(length: number): number;
  /** Maps the pieces contiguously, aligned to `alignment`, a power of two. The files must keep their size and space. */
  mapFiles(pieces: readonly FilePiece[], alignment: number): number;
  /** Zeroes a range, whose disk space stays reserved. */
  zeroFile(fd: number, offset: number, length: number): Promise<void>;
  /** Resolves once everything written to a mapping is on disk. */
  sync(mapping: number): Promise<void>;
  /** Locks a file until the descriptor closes. Returns false if another process holds the lock. */
  tryLock(fd: number): boolean;
  /** The view keeps the mapping's pages until the view is detached or collected. */
  view(mapping: number, offset: number, length: number): ArrayBuffer;
  detach(view: ArrayBuffer): void;
  /** The pages are unmapped once the last view is gone. */
  unmap(mapping: number): void;
  /** Lets the data plane find a mapping by its id. */
  readonly mappings: object;

  duplicate(fd: number): number;
  close(fd: number): void;
  /** Closes a descriptor from another process without blocking, even if closing that kind of file would block. */
  discard(fd: number): void;
  /** Ends a connection for every process that has its socket, and discards the descriptor. */
  hangUp(socket: number): void;
  /** Starts a TCP connection to an IP address. Once the socket is writable, `checkConnected` throws if it failed. */
  connect(ip: string, port: number, fromIp?: string): number;
  /** Accepted connections then have TCP_NODELAY and keepalives, and do not use BBR. */
  prepareListener(listener: number, keepAliveSeconds: number): void;
  /** Returns a connection, or -errno. Never waits. */
  accept(listener: number): number;
  checkConnected(socket: number): void;
  /** Returns the bytes sent, or -errno. `passed` is a descriptor or -1. Never waits. */
  send(socket: number, bytes: Uint8Array, passed: number): number;
  /** Returns the bytes read, or -errno, and appends passed descriptors. Never waits. */
  receive(socket: number, into: Uint8Array, descriptors: number[]): number;
  /** The IP addresses of a TCP socket's two ends; empty if it has been reset. */
  endsOf(socket: number): { local: string; remote: string };
  /** Takes over `fd`. The callback gets the events that are ready, or -errno. */
  Watch: new (fd: number, callback: (events: number) => void) => Watch;

  /** Sets this thread's time slice. From Linux 6.12, a shorter slice lets it preempt others when it wakes. */
  setTimeSlice(microseconds: number): void;

  peerCredentials(socket: number): { pid: number; uid: number };
  /** A descriptor that turns readable when the process exits, or -errno. */
  openProcess(pid: number): number;
  /** Empty if the user has no name. */
  userName(uid: number): Promise<string>;

  /** Sends to a Unix socket, which is abstract if `path` starts with NUL. Returns the bytes sent, or -errno. */
  sendDatagram(path: string, message: string): number;
}

let loaded: System | undefined;

/** Loaded on first use, so that a client that only speaks gRPC needs no compiler. */
export const system = (): System => (loaded ??= loadAddon<System>("system"));

export const descriptorOf = (socket: Socket | Server): number =>
  (socket as unknown as { _handle: { fd: number } })._handle.fd;

/** Takes a connected socket away from Node. The connection stays open, and the caller owns the descriptor. */
export function takeDescriptor(socket: Socket): number {
  try {
    return system().duplicate(descriptorOf(socket));
  } finally {
    socket.destroy();
  }
}
