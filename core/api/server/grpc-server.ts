// Creates the gRPC server and hands connections to it. This relies on undocumented parts of grpc-js and Node, which the
// tests in test/unit/core/api cover.
import type { Http2SecureServer, ServerHttp2Session } from "node:http2";
import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { MAX_MESSAGE_BYTES } from "../../../common/limits.js";
import { parseIdentity } from "../../platform/tls/identity.js";
import { PendingConnections } from "../../platform/network/listeners.js";
import type { Tls } from "../../platform/tls/tls.js";
import { bulkMessages } from "./bulk-messages.js";
import type { ConnectionLimit } from "./connection-limit.js";

/** With HTTP/2's default window of 64 KiB and frames of 16 KiB, an upload mostly waits for flow control. */
const WINDOW_BYTES = 4 * 2 ** 20;
const FRAME_BYTES = 2 ** 20;
const MAX_STREAMS = 1024;

type Accept = (connection: Socket) => void;

export const createGrpcServer = (): Server =>
  new Server({
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.max_concurrent_streams": MAX_STREAMS,
    "grpc.enable_channelz": 0,
    interceptors: [bulkMessages],
  });

/** For Unix sockets, which arrive paused. */
export function acceptLocal(server: Server, idleTimeoutMs: number): Accept {
  const { inject } = createInjector(server, ServerCredentials.createInsecure(), idleTimeoutMs);
  return (connection) => {
    destroyAfterFinish(connection);
    inject(connection);
    connection.resume();
  };
}

/** For TCP. A connection waits until its certificate is verified, and then counts against its user. */
export function acceptTls(server: Server, tls: Tls, limit: ConnectionLimit, idleTimeoutMs: number): Accept {
  const { inject, http2 } = createInjector(server, tls.serverCredentials(), idleTimeoutMs);
  const waiting = new PendingConnections(idleTimeoutMs);
  http2.on("secureConnection", (secure: TLSSocket & { _parent: Socket }) => {
    tls.screen(secure);
    if (secure.destroyed) return;
    waiting.delete(secure._parent);
    destroyAfterFinish(secure);
    const identity = parseIdentity(secure.getPeerCertificate()?.subjectaltname);
    if (identity?.kind !== "agent") limit.admit(`certificate of ${identity?.name ?? "no user"}`, secure);
  });
  return (connection) => {
    waiting.add(connection);
    connection.on("close", () => waiting.delete(connection));
    inject(connection);
  };
}

/** grpc-js has no setting for a server's window, so this reaches the HTTP/2 server that it makes. */
function createInjector(
  server: Server,
  credentials: ServerCredentials,
  idleTimeoutMs: number,
): { inject: Accept; http2: Http2SecureServer } {
  const injector = server.createConnectionInjector(credentials);
  const { http2Servers } = server as unknown as { http2Servers: Map<Http2SecureServer, unknown> };
  const http2 = [...http2Servers.keys()].at(-1)!;
  http2.updateSettings({ initialWindowSize: WINDOW_BYTES, maxFrameSize: FRAME_BYTES });
  http2.on("session", (session) => {
    session.setLocalWindowSize(WINDOW_BYTES);
    closeWhenIdle(session, idleTimeoutMs);
  });
  return { inject: (connection) => injector.injectConnection(connection), http2 };
}

/** grpc-js's own idle limit closes gracefully, and so waits for ever on a request whose headers never end. */
function closeWhenIdle(session: ServerHttp2Session, idleTimeoutMs: number): void {
  let streams = 0;
  // Poll once more first. If the agent was frozen or busy, a request may be waiting unread.
  const closeIfIdle = (): void => void (streams === 0 && session.destroy());
  const idle = setTimeout(() => streams === 0 && setImmediate(closeIfIdle), idleTimeoutMs).unref();
  session.on("stream", (stream) => {
    streams++;
    stream.on("close", () => --streams === 0 && idle.refresh());
  });
  session.on("close", () => clearTimeout(idle));
}

/** Node half-closes a connection, and may then wait for ever for the client to close the other half. */
function destroyAfterFinish(connection: Socket): void {
  connection.on("finish", () => connection.destroy());
}
