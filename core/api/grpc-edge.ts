// Sessions over gRPC.
import type { CollectivesServer, SessionResponse } from "../../proto/api.js";
import { MAX_BACKLOG_BYTES, Session, type SessionServices } from "../sessions/session.js";
import { watchExit, type Callers } from "./callers.js";
import { duplex } from "./handlers.js";

/** What a queued response costs beside its payload. */
const OVERHEAD_BYTES = 1024;

function weightOf({ body }: SessionResponse): number {
  const payload = body?.$case === "data" ? body.data : body?.$case === "result" ? body.result.data : undefined;
  return OVERHEAD_BYTES + (payload?.length ?? 0);
}

export function collectivesService(services: SessionServices, callers: Callers): CollectivesServer {
  return {
    session: duplex((stream) => {
      const { call } = stream;
      const caller = callers.user(call);
      // grpc-js counts queued messages, not their bytes.
      let backlog = 0;
      let saidAll = false;
      const closeIfDone = (): void => void (saidAll && session.idle && stream.close());
      const session = new Session(caller, services, {
        respond(response) {
          const weight = weightOf(response);
          if ((backlog += weight) > MAX_BACKLOG_BYTES) call.pause();
          stream.send(response, () => (backlog -= weight) <= MAX_BACKLOG_BYTES && call.resume());
          closeIfDone();
        },
      });
      const stopWatching = watchExit(caller.pid, () => {
        session.close("its process exited");
        stream.close();
      });
      return {
        message: (request) => session.handle(request),
        halfClosed() {
          saidAll = true;
          closeIfDone();
        },
        closed() {
          stopWatching();
          session.close("its session closed");
        },
      };
    }),
  };
}
