// The route to an agent on any machine: gRPC with mutual TLS.
import { ChannelCredentials, Client, type ServiceError } from "@grpc/grpc-js";
import { CollectivesClient, type SessionResponse } from "../../../common/api.js";
import { readingAhead } from "../../../common/grpc/channel-sockets.js";
import { OfframpError, messageOf } from "../../../common/errors.js";
import { TLS_CHANNEL_OPTIONS, formatAddress, fromStatus, parseAddress, targetOf } from "../../../common/grpc/grpc.js";
import type { Receiver, Route, Transport } from "../route.js";
import type { ConnectOptions } from "../types.js";

const WINDOW_BYTES = 8 * 2 ** 20;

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
    let lastNumber = 0;
    return {
      watchesAgent: false,
      nextNumber: () => ++lastNumber,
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
