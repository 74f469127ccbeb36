// Keeps this host's copy of the CA's deny list current. The pairing service passes it on to the DPUs.
import { setTimeout as sleep } from "node:timers/promises";
import { ChannelCredentials, type ServiceError } from "@grpc/grpc-js";
import { messageOf } from "../common/errors.js";
import { CA_CHANNEL_OPTIONS, fromStatus, targetOf } from "../common/grpc/grpc.js";
import { EnrolmentClient, type WatchDenyListResponse } from "../common/agents/internal.js";
import type { Log } from "../core/platform/log.js";
import type { Tls } from "../core/platform/tls/tls.js";

const RETRY_MS = { first: 250, longest: 8000 };
/** Keepalives detect a CA machine that went down without closing the connection. */
const KEEPALIVE_MS = 60_000;

/** Opens one stream to the CA. Rejects with the reason when the stream ends. */
function watch(address: string, tls: Tls, stored: () => void): Promise<never> {
  const { ca, key, cert } = tls.files.pem;
  const options = { ...CA_CHANNEL_OPTIONS, "grpc.keepalive_time_ms": KEEPALIVE_MS };
  const client = new EnrolmentClient(targetOf(address), ChannelCredentials.createSsl(ca, key, cert), options);
  const stream = client.watchDenyList();
  // grpc-js would wait for ever on a service that accepts the connection and then says nothing.
  const unanswered = setTimeout(() => stream.cancel(), KEEPALIVE_MS).unref();
  return new Promise<never>((_, reject: (error: Error) => void) => {
    stream.on("error", (error: ServiceError) => reject(fromStatus(error, `the CA at ${address}`)));
    stream.on("end", () => reject(new Error(`the CA at ${address} hung up`)));
    stream.on("data", ({ denyList }: WatchDenyListResponse) => {
      clearTimeout(unanswered);
      try {
        tls.setClusterDenyList(denyList);
      } catch (error) {
        return reject(error as Error);
      }
      stream.write({});
      stored();
    });
  }).finally(() => {
    clearTimeout(unanswered);
    stream.cancel();
    client.close();
  });
}

/** Runs for the agent's life. Collectives never wait for the CA. */
export async function watchDenyList(address: string, tls: Tls, log: Log): Promise<never> {
  let retryMs = RETRY_MS.first;
  let logged = "";
  const stored = (): void => {
    retryMs = RETRY_MS.first;
    logged = "";
  };
  for (;;) {
    const reason = await watch(address, tls, stored).catch(messageOf);
    if (reason !== logged) log.warn({ reason }, "cannot follow the CA's deny list; keeping the last one");
    logged = reason;
    // The delay is randomised because all hosts lose the CA at the same time.
    await sleep(retryMs * (0.5 + Math.random() / 2), undefined, { ref: false });
    retryMs = Math.min(2 * retryMs, RETRY_MS.longest);
  }
}
