// Listening sockets. The agent owns them, rather than grpc-js, to set their mode, learn who calls, and bind late.
import { once } from "node:events";
import { chmodSync, lstatSync, mkdirSync, rmSync } from "node:fs";
import { connect, createServer, type ListenOptions, type Server, type Socket } from "node:net";
import { dirname } from "node:path";
import { OfframpError, messageOf } from "../../../common/errors.js";
import { MAX_RANKS, MAX_SOCKET_PATH_BYTES } from "../../../common/limits.js";
import { descriptorOf, system } from "../../native/system.js";
import { Acceptor } from "./acceptor.js";
import type { Log } from "../log.js";

const MAX_CONNECTIONS = 16_384;
const REBIND_MS = 1000;
/** Lets the kernel notice a machine that vanished. A rank that is only computing still answers these. */
const KEEPALIVE_MS = 10_000;

/** Whatever the settings, a connection may be quiet for this long. */
export const LEAST_QUIET_MS = 10_000;

/** How long a connection may take to say who it is, or stay open with nothing to do. Either side may stall meanwhile. */
export const quietMs = (silenceSeconds: number): number => Math.max(LEAST_QUIET_MS, 1000 * (silenceSeconds + 4));

type Visitor = { destroy(): void };

/**
 * Connections that have yet to prove who they are. Each has `patienceMs` to do so. When the room is full the oldest
 * goes, so that silent ones cannot keep others out. By default, every rank of a group can arrive at once.
 */
export class WaitingRoom {
  private readonly deadlines = new Map<Visitor, NodeJS.Timeout>();

  constructor(
    private readonly patienceMs: number,
    private readonly capacity = MAX_RANKS,
  ) {}

  enter(socket: Visitor): void {
    const [oldest] = this.deadlines.size >= this.capacity ? this.deadlines.keys() : [];
    if (oldest) this.drop(oldest);
    this.deadlines.set(socket, setTimeout(() => this.drop(socket), this.patienceMs).unref());
  }

  leave(socket: Visitor): void {
    clearTimeout(this.deadlines.get(socket));
    this.deadlines.delete(socket);
  }

  private drop(socket: Visitor): void {
    this.leave(socket);
    socket.destroy();
  }
}

export class Listeners {
  private readonly servers: { close(): void }[] = [];
  private readonly sockets = new Set<Socket>();
  private readonly retries = new Set<NodeJS.Timeout>();

  constructor(private readonly log: Log) {}

  /** Anyone may connect: what a caller can reach depends on its uid. Sockets arrive paused. */
  async unix(path: string, accept: (socket: Socket) => void): Promise<void> {
    try {
      if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES) throw new Error(`it is over ${MAX_SOCKET_PATH_BYTES} bytes`);
      mkdirSync(dirname(path), { recursive: true });
      await removeIfStale(path);
      await this.listen({ path }, accept);
      chmodSync(path, 0o666);
    } catch (cause) {
      const message = `cannot listen on ${path}: ${messageOf(cause)}; change the socket setting`;
      throw new OfframpError("INVALID_ARGUMENT", message, { cause });
    }
  }

  /** `host` "*" is every address. One that the machine lacks is bound when it appears. */
  tcp(host: string, port: number, accept: (socket: Socket) => void): Promise<void> {
    return this.bind(host, port, (where) => this.listen(where, accept));
  }

  /** Likewise for the connections of links. `accept` owns the descriptor. */
  data(host: string, port: number, accept: (fd: number) => void): Promise<void> {
    return this.bind(host, port, async (where) => {
      const server = await this.listen(where, (socket) => socket.destroy());
      const listener = system().duplicate(descriptorOf(server));
      server.close();
      system().prepareListener(listener, KEEPALIVE_MS / 1000);
      this.servers.push(new Acceptor(listener, accept, this.cannotAccept));
    });
  }

  close(): void {
    for (const retry of this.retries) clearTimeout(retry);
    for (const server of this.servers) server.close();
    for (const socket of this.sockets) socket.destroy();
  }

  private async bind(
    host: string,
    port: number,
    listen: (where: ListenOptions) => Promise<unknown>,
    waiting = false,
  ): Promise<void> {
    try {
      await listen({ host: host === "*" ? undefined : host, port });
    } catch (cause) {
      if (!waiting && (cause as NodeJS.ErrnoException).code !== "EADDRNOTAVAIL") {
        const message = `cannot listen on port ${port}: ${messageOf(cause)}; check network.listen and the ports beside it`;
        throw new OfframpError("UNAVAILABLE", message, { cause });
      }
      if (!waiting) this.log.warn({ host, port }, "waiting for the listen address to appear");
      const retry = setTimeout(() => {
        this.retries.delete(retry);
        void this.bind(host, port, listen, true);
      }, REBIND_MS);
      this.retries.add(retry);
    }
  }

  private readonly cannotAccept = (error: string): void => this.log.error({ error }, "cannot accept a connection");

  private async listen(where: ListenOptions, accept: (socket: Socket) => void): Promise<Server> {
    const tcp = where.path === undefined;
    const options = { pauseOnConnect: !tcp, noDelay: tcp, keepAlive: tcp, keepAliveInitialDelay: KEEPALIVE_MS };
    const server = createServer(options, (socket) => {
      this.sockets.add(socket);
      socket.on("close", () => this.sockets.delete(socket));
      socket.on("error", () => socket.destroy());
      accept(socket);
    });
    server.maxConnections = MAX_CONNECTIONS;
    await once(server.listen({ ...where, backlog: 4096 }), "listening");
    server.on("error", (error) => this.cannotAccept(error.message));
    this.servers.push(server);
    return server;
  }
}

/** A socket file outlives an agent that was killed, but must not be taken from one that runs. */
async function removeIfStale(path: string): Promise<void> {
  const file = lstatSync(path, { throwIfNoEntry: false });
  if (!file) return;
  if (!file.isSocket()) throw new Error("a file that is not a socket is in the way");
  const probe = connect(path);
  const stale = await once(probe, "connect").then(
    () => false,
    (error: NodeJS.ErrnoException) => error.code === "ECONNREFUSED",
  );
  probe.destroy();
  if (!stale) throw new Error("another agent is using it");
  rmSync(path);
}
