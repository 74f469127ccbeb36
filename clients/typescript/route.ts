// A route connects a session to an agent: through libofframp on the same machine, or through gRPC from another.
import type { Client } from "@grpc/grpc-js";
import type { SessionRequest, SessionResponse } from "../../common/api.js";
import type { OfframpError } from "../../common/errors.js";

export interface Transport {
  /** Whether it notices a silent agent by itself. */
  readonly watchesAgent: boolean;
  /** For a new group or segment. */
  nextNumber(): number;
  send(request: SessionRequest): void;
  /** Whether the connection keeps the process running. */
  keepAlive?(keep: boolean): void;
  /** Pending requests may still get their responses during this call. */
  close(error: OfframpError): void;
}

export interface Receiver {
  /** The receiver closes `descriptor`. */
  response(response: SessionResponse, descriptor?: number): void;
  closed(error: OfframpError): void;
}

export interface Route {
  /** For messages: "the agent at ...". */
  readonly peer: string;
  readonly open: (receiver: Receiver) => Transport;
  /** A new channel to the same agent, for its other gRPC services. */
  readonly dial: () => Client;
}
