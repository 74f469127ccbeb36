// Shared by all gRPC clients and servers: addresses, channel options, and the encoding of errors.
import { isIPv4, isIPv6 } from "node:net";
import { Metadata, status } from "@grpc/grpc-js";
import type { ChannelOptions, Client, ServiceError, StatusObject } from "@grpc/grpc-js";
import { Failure } from "../api.js";
import { OfframpError, asOfframpError, fromFailure, toFailure, type ErrorCode } from "../errors.js";
import { AGENT_TLS_NAME, CA_TLS_NAME, DEFAULT_PORT, MAX_MESSAGE_BYTES } from "../limits.js";

export interface Address {
  /** A name or an IP address; IPv6 without brackets, and with its %scope if it has one. */
  readonly host: string;
  readonly port: number;
}

/** Reads HOST, HOST:PORT, an IPv6 address, or [IPv6]:PORT. `setting` names the text's source in errors. */
export function parseAddress(text: string, setting: string, defaultPort = DEFAULT_PORT): Address {
  const trimmed = text.trim();
  if (/:.*:/.test(trimmed) && isScopedIPv6(trimmed)) return { host: trimmed, port: defaultPort };
  const [, bracketed, plain, digits] = /^(?:\[(.+)\]|([\w.-]+))(?::(\d+))?$/.exec(trimmed) ?? [];
  const host = bracketed !== undefined && isScopedIPv6(bracketed) ? bracketed : plain;
  const port = digits === undefined ? defaultPort : Number(digits);
  if (host !== undefined && port >= 1 && port <= 65535) return { host, port };
  throw new OfframpError(
    "INVALID_ARGUMENT",
    `${setting} is ${JSON.stringify(text)}; write HOST, HOST:PORT or [IPv6]:PORT`,
  );
}

// Node's own check refuses the underscore in "fe80::1%tmfifo_net0".
const isScopedIPv6 = (host: string): boolean => isIPv6(host.replace(/%[\w.-]+$/, ""));

export const formatAddress = ({ host, port }: Address): string =>
  host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;

/** The host of what `formatAddress` wrote. Unlike `parseAddress` it never throws, so a peer's text is safe with it. */
export const hostPart = (address: string): string => address.replace(/^\[|\]?:\d+$/g, "");

/**
 * The gRPC target for HOST:PORT. It avoids a DNS resolver where possible, because in some builds of Node each resolver
 * holds a descriptor until it is collected.
 */
export const targetOf = (address: string): string =>
  isIPv4(address.replace(/:\d+$/, "")) ? `ipv4:${address}` : `dns:///${address}`;

export const CHANNEL_OPTIONS: ChannelOptions = {
  "grpc.enable_http_proxy": 0,
  "grpc.enable_retries": 0,
  "grpc.enable_channelz": 0,
  "grpc.service_config_disable_resolution": 1,
  // A shared subchannel would carry one channel's reconnect backoff over to the next.
  "grpc.use_local_subchannel_pool": 1,
  "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
};

const verifying = (name: string): ChannelOptions => ({
  ...CHANNEL_OPTIONS,
  "grpc.ssl_target_name_override": name,
  "grpc.default_authority": name,
});

export const TLS_CHANNEL_OPTIONS = verifying(AGENT_TLS_NAME);
export const CA_CHANNEL_OPTIONS = verifying(CA_TLS_NAME);

const FAILURE_TRAILER = "offramp-failure-bin";

const STATUS: Record<ErrorCode, status> = {
  MISMATCH: status.FAILED_PRECONDITION,
  PEER_LOST: status.ABORTED,
  TIMED_OUT: status.DEADLINE_EXCEEDED,
  INVALID_ARGUMENT: status.INVALID_ARGUMENT,
  RESOURCE_EXHAUSTED: status.RESOURCE_EXHAUSTED,
  PERMISSION_DENIED: status.PERMISSION_DENIED,
  UNAVAILABLE: status.UNAVAILABLE,
  FAILED_PRECONDITION: status.FAILED_PRECONDITION,
  NOT_FOUND: status.NOT_FOUND,
  CANCELLED: status.CANCELLED,
  ABORTED: status.ABORTED,
  INTERNAL: status.INTERNAL,
};

export function toStatus(thrown: unknown): StatusObject {
  const error = asOfframpError(thrown);
  const metadata = new Metadata();
  metadata.set(FAILURE_TRAILER, Buffer.from(Failure.encode(toFailure(error)).finish()));
  return { code: STATUS[error.code], details: error.message, metadata };
}

/** Returns the error that the agent sent. If it sent none, reports that `peer` cannot be reached. */
export function fromStatus(cause: ServiceError, peer: string): OfframpError {
  const [failure] = cause.metadata?.get(FAILURE_TRAILER) ?? [];
  if (failure instanceof Buffer) return fromFailure(Failure.decode(failure));
  const reason =
    cause.code === status.DEADLINE_EXCEEDED
      ? "no answer in time"
      : (cause.details ?? cause.message).replace(
          /^No connection established\. Last error: (Error: )?|\.? Resolution note:.*$/gs,
          "",
        );
  return new OfframpError("UNAVAILABLE", `cannot reach ${peer}: ${reason.trim()}`, { cause });
}

interface UnaryMethod<Request, Response> {
  readonly path: string;
  readonly requestSerialize: (request: Request) => Buffer;
  readonly responseDeserialize: (bytes: Buffer) => Response;
}

/** Makes one call on `client`, and closes it. */
export function callOnce<Request, Response>(
  client: Client,
  { path, requestSerialize, responseDeserialize }: UnaryMethod<Request, Response>,
  request: Request,
  { peer, timeoutMs }: { peer: string; timeoutMs: number },
): Promise<Response> {
  return new Promise<Response>((resolve, reject) => {
    const options = { deadline: Date.now() + timeoutMs };
    client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, options, (error, response) =>
      error ? reject(fromStatus(error, peer)) : resolve(response!),
    );
  }).finally(() => client.close());
}
