// Listening sockets. The agent opens them itself, and not through grpc-js, so that it can set their mode, identify
// callers, and bind an address that appears later.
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
/** Keepalives detect a machine that has gone down. The kernel answers them for a rank that is busy computing. */
const KEEPALIVE_MS = 10_000;

/** The lower bound of `idleTimeoutMs`. */
export const MIN_IDLE_TIMEOUT_MS = 10_000;

/**
 * How long a connection may take to authenticate, or stay idle. It exceeds the silence limit, as either side may stall.
 */
export const idleTimeoutMs = (silenceSeconds: number): number =>
  Math.max(MIN_IDLE_TIMEOUT_MS, 1000 * (silenceSeconds + 4));

type Closable = { destroy(): void };

/**
 * Connections that have not authenticated yet. Each is closed after `timeoutMs`. At capacity the oldest is closed, so
 * that silent connections cannot keep others out. The default capacity lets every rank of a group connect at once.
 */
export class PendingConnections {
  private readonly deadlines = new Map<Closable, NodeJS.Timeout>();

  constructor(
    private readonly timeoutMs: number,
    private readonly capacity = MAX_RANKS,
  ) {}

  add(socket: Closable): void {
    const [oldest] = this.deadlines.size >= this.capacity ? this.deadlines.keys() : [];
    if (oldest) this.drop(oldest);
    this.deadlines.set(socket, setTimeout(() => this.drop(socket), this.timeoutMs).unref());
  }

  delete(socket: Closable): void {
    clearTimeout(this.deadlines.get(socket));
    this.deadlines.delete(socket);
  }

  private drop(socket: Closable): void {
    this.delete(socket);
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

  /** `host` "*" means every address. An address that the machine lacks is bound when it appears. */
  tcp(host: string, port: number, accept: (socket: Socket) => void): Promise<void> {
    return this.bind(host, port, (where) => this.listen(where, accept));
  }

  /** Like `tcp`, but for the connections of data links. `accept` owns the descriptor. */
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

/** Removes the socket file of an agent that was killed. Throws if an agent still listens on it. */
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
