// The two ways to an agent: the lane on its own machine, and gRPC from any other.
import { once } from "node:events";
import { connect } from "node:net";
import { resolve } from "node:path";
import { ChannelCredentials, Client, type ServiceError } from "@grpc/grpc-js";
import { Lane, lanePath } from "../../core/native/lane.js";
import { system, takeDescriptor } from "../../core/native/system.js";
import { CollectivesClient, SessionRequest, SessionResponse } from "../../proto/api.js";
import { readingAhead } from "../../proto/channel-sockets.js";
import { OfframpError, messageOf } from "../../proto/errors.js";
import {
  CHANNEL_OPTIONS,
  TLS_CHANNEL_OPTIONS,
  formatAddress,
  fromStatus,
  parseAddress,
  targetOf,
} from "../../proto/grpc.js";
import { MAX_SOCKET_PATH_BYTES } from "../../proto/limits.js";
import type { ConnectOptions } from "./types.js";

/** How long a call may block on a full socket, so as to be under way when it returns. After that it is queued. */
const SEND_WAIT_MS = 100;
const WINDOW_BYTES = 8 * 2 ** 20;

export interface Transport {
  send(request: SessionRequest, descriptor?: number): void;
  /** The descriptor that came with the response being handled. */
  claimDescriptor?(): number | undefined;
  /** Whether the connection keeps the process running. */
  keepAlive?(keep: boolean): void;
  close(): void;
}

export interface Receiver {
  response(response: SessionResponse): void;
  closed(error: OfframpError): void;
}

export interface Route {
  /** For messages: "the agent at ...". */
  readonly peer: string;
  readonly open: (receiver: Receiver) => Transport;
  /** A new channel to the same agent, for its other gRPC services. */
  readonly dial: () => Client;
}

export async function laneRoute(socket: string): Promise<Route> {
  const peer = `the agent at ${socket}`;
  const path = lanePath(socket);
  if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES) {
    throw new OfframpError(
      "INVALID_ARGUMENT",
      `${path} is longer than the ${MAX_SOCKET_PATH_BYTES} bytes that a socket's path may have`,
    );
  }
  // Before connecting: a first use compiles it, and the agent does not wait that long for a greeting.
  system();
  const connection = connect({ path }).pause();
  await once(connection, "connect").catch((cause: NodeJS.ErrnoException) => {
    const remedy = "Start `offramp agent`, set OFFRAMP_SOCKET, or try this program under `offramp lab --`";
    throw new OfframpError("UNAVAILABLE", `cannot reach ${peer}: ${cause.code}. ${remedy}`, { cause });
  });
  const fd = takeDescriptor(connection);
  const open = (receiver: Receiver): Transport => {
    const closed = (cause?: unknown): void => {
      const why = cause ? messageOf(cause) : "it closed the connection";
      receiver.closed(
        cause instanceof OfframpError ? cause : new OfframpError("UNAVAILABLE", `lost ${peer}: ${why}`, { cause }),
      );
    };
    const lane = new Lane(
      fd,
      { message: (bytes) => receiver.response(SessionResponse.decode(bytes)), closed },
      SEND_WAIT_MS,
    );
    return {
      send: (request, descriptor) => lane.send(SessionRequest.encode(request).finish(), descriptor),
      claimDescriptor: () => lane.claimDescriptor(),
      keepAlive: (keep) => lane.keepAlive(keep),
      close: () => lane.close(),
    };
  };
  const target = `unix:${resolve(socket)}`;
  return { peer, open, dial: () => new Client(target, ChannelCredentials.createInsecure(), CHANNEL_OPTIONS) };
}

export function grpcRoute(text: string, tls: ConnectOptions["tls"]): Route {
  const address = formatAddress(parseAddress(text, "address"));
  const peer = `the agent at ${address}`;
  const readTls = (): ChannelCredentials =>
    ChannelCredentials.createSsl(Buffer.from(tls!.ca), Buffer.from(tls!.key), Buffer.from(tls!.cert));
  let credentials: ChannelCredentials;
  try {
    credentials = readTls();
  } catch (cause) {
    const message = `connecting by address needs tls: { ca, cert, key }, each the contents of a PEM file`;
    throw new OfframpError("INVALID_ARGUMENT", tls ? `${message}: ${messageOf(cause)}` : message, { cause });
  }
  const open = (receiver: Receiver): Transport => {
    const options = { ...TLS_CHANNEL_OPTIONS, "grpc-node.flow_control_window": WINDOW_BYTES };
    const hangUp = new AbortController();
    const client = new CollectivesClient(
      targetOf(address),
      readingAhead(readTls(), WINDOW_BYTES, hangUp.signal),
      options,
    );
    const stream = client.session();
    stream.on("data", (response: SessionResponse) => receiver.response(response));
    stream.on("error", (error: ServiceError) => receiver.closed(fromStatus(error, peer)));
    stream.on("end", () => receiver.closed(new OfframpError("UNAVAILABLE", `lost ${peer}: it closed the session`)));
    return {
      send: (request) => stream.write(request),
      close() {
        stream.cancel();
        client.close();
        hangUp.abort();
      },
    };
  };
  return { peer, open, dial: () => new Client(targetOf(address), credentials, TLS_CHANNEL_OPTIONS) };
}
