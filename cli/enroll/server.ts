// `offramp enroll serve`: the CA's service, which enrols nodes and sends them its deny list.
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { duplex, unary } from "../../core/api/server/handlers.js";
import { MIN_IDLE_TIMEOUT_MS, Listeners, PendingConnections } from "../../core/platform/network/listeners.js";
import { createLog } from "../../core/platform/log.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { EnrolmentService, type EnrolmentServer } from "../../common/agents/internal.js";
import type { Credentials } from "../certs/authority.js";
import { CaFolder } from "../certs/folder.js";
import { CA_TIMEOUT_MS } from "./ca-client.js";
import { DenyListFeed } from "./deny-list-feed.js";
import { enrollNode } from "./issuer.js";
import { whileLocked } from "./lock.js";

/** Enough for a request that lists the most DPUs that a host may have. */
const MAX_REQUEST_BYTES = 128 * 1024;

/** A node that enrols has no certificate yet, so each method checks its own caller. */
class OptionalClientCertificate extends ServerCredentials {
  constructor({ ca, cert, key }: Credentials) {
    // Send the CA's certificate too, so that the node can check it against the token's pin.
    super({ requestCert: true, rejectUnauthorized: false }, { ca, cert: cert + ca, key });
  }

  override _equals(other: ServerCredentials): boolean {
    return other === this;
  }
}

export async function serve({ dir, listen, port }: { dir: string; listen: string; port: number }): Promise<void> {
  const folder = new CaFolder(dir);
  const credentials = new OptionalClientCertificate(await (await folder.open()).issueForService());
  const log = createLog("info");
  const feed = new DenyListFeed(folder, log);
  // Anyone may connect, but a connection times out unless it is a host agent that watches the deny list.
  const unauthenticated = new PendingConnections(CA_TIMEOUT_MS);
  const sockets = new Map<string, { destroy(): void }>();
  let previous: Promise<unknown> = Promise.resolve();

  const service: EnrolmentServer = {
    enroll: unary(async (call) => {
      const enrolment = previous.then(() => {
        // Skip cancelled calls. Otherwise each could delay the queue for as long as `whileLocked` waits.
        if (call.cancelled) throw new OfframpError("CANCELLED", "the caller cancelled while it was queued");
        return whileLocked(dir, () => enrollNode(folder, call.request));
      });
      previous = enrolment.catch(() => {});
      const from = call.getPeer();
      try {
        const response = await enrolment;
        log.info({ node: response.node, dpus: response.dpuCertificates.length, from }, "enrolled");
        return response;
      } catch (error) {
        log.warn({ reason: messageOf(error), from }, "refused");
        throw error;
      }
    }),
    watchDenyList: duplex((stream) => {
      const conversation = feed.watch(stream);
      const socket = sockets.get(stream.call.getPeer());
      if (!socket || !stream.isOpen) return conversation;
      unauthenticated.delete(socket);
      return {
        ...conversation,
        closed() {
          conversation.closed();
          unauthenticated.add(socket);
        },
      };
    }),
  };
  const server = new Server({
    "grpc.max_receive_message_length": MAX_REQUEST_BYTES,
    "grpc.max_concurrent_streams": 1,
    "grpc.max_connection_idle_ms": MIN_IDLE_TIMEOUT_MS,
    "grpc.enable_channelz": 0,
  });
  server.addService(EnrolmentService, service);
  const injector = server.createConnectionInjector(credentials);
  await new Listeners(log).tcp(listen, port, (socket) => {
    const peer = `${socket.remoteAddress}:${socket.remotePort}`;
    sockets.set(peer, socket);
    unauthenticated.add(socket);
    socket.on("close", () => {
      sockets.delete(peer);
      unauthenticated.delete(socket);
    });
    injector.injectConnection(socket);
  });
  log.info({ dir, listen, port }, "serving");
}
