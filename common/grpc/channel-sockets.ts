// Hooks into a gRPC channel's sockets. grpc-js exposes them only to credentials, through an experimental interface.
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import type { ChannelCredentials, experimental } from "@grpc/grpc-js";

type Connect = experimental.SecureConnector["connect"];

/** Makes every connection through `around`. `connect` takes a plain socket, and adds TLS if the credentials use it. */
export function aroundConnect(
  credentials: ChannelCredentials,
  around: (socket: Socket, connect: Connect) => ReturnType<Connect>,
): ChannelCredentials {
  const createConnector = credentials._createSecureConnector.bind(credentials);
  credentials._createSecureConnector = (...target) => {
    const connector = createConnector(...target);
    const connect = connector.connect.bind(connector);
    connector.connect = (socket) => around(socket, connect);
    return connector;
  };
  return credentials;
}

/**
 * Prevents a deadlock on a channel that is busy in both directions. Node's HTTP/2 stops reading while a write is
 * blocked, so two ends with windows larger than the socket's buffers can wait for each other for ever. With these
 * credentials, this end always reads a full window. `hangUp` closes the connection even during a blocked write.
 */
export const readingAhead = (
  credentials: ChannelCredentials,
  windowBytes: number,
  hangUp: AbortSignal,
): ChannelCredentials =>
  aroundConnect(credentials, (socket, connect) => {
    // grpc-js still redials a channel that was closed during its backoff.
    if (hangUp.aborted) return Promise.reject(new Error("the channel is closed"));
    const ahead = new Duplex({
      // Frames have headers, which the window does not count.
      readableHighWaterMark: 2 * windowBytes,
      read: () => void socket.resume(),
      write: (chunk: Buffer, _, done) => void socket.write(chunk, done),
      final: (done) => void socket.end(done),
      destroy(error, done) {
        hangUp.removeEventListener("abort", close);
        socket.destroy();
        done(error);
      },
    });
    const close = (): void => void ahead.destroy();
    hangUp.addEventListener("abort", close);
    socket.on("data", (chunk) => ahead.push(chunk) || socket.pause());
    socket.on("end", () => ahead.push(null)).on("error", (error) => ahead.destroy(error));
    return connect(ahead as Socket);
  });
