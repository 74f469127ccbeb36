// grpc-js shows a channel's sockets only to its credentials, through an interface that it calls experimental.
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import type { ChannelCredentials, experimental } from "@grpc/grpc-js";

type Connect = experimental.SecureConnector["connect"];

/** Has `around` make each of their connections. `connect` takes a bare socket, and adds TLS if they have it. */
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
 * For a channel that is busy both ways. Node's HTTP/2 reads nothing while a write is stuck, so two ends whose windows
 * are wider than the socket's buffers can wait on each other for ever. With these credentials, this end always takes
 * all that its window lets the other send. `hangUp` closes the connection even if a write is stuck.
 */
export const readingAhead = (
  credentials: ChannelCredentials,
  windowBytes: number,
  hangUp: AbortSignal,
): ChannelCredentials =>
  aroundConnect(credentials, (socket, connect) => {
    // A channel that was closed while it waited to dial again still dials.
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
