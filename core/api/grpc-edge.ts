// Sessions over gRPC.
import type { Server } from "@grpc/grpc-js";
import { CollectivesService, type SessionResponse } from "../../proto/api.js";
import { MAX_BACKLOG_BYTES, Session, type SessionServices } from "../sessions/session.js";
import { watchExit, type Callers } from "./callers.js";
import { duplex } from "./handlers.js";
import { decodeRequest } from "./requests.js";

/** What a queued response costs beside its payload. */
const OVERHEAD_BYTES = 1024;

function weightOf({ body }: SessionResponse): number {
  const payload = body?.$case === "data" ? body.data : body?.$case === "result" ? body.result.data : undefined;
  return OVERHEAD_BYTES + (payload?.length ?? 0);
}

/** Left to decode a request itself, grpc-js would report a malformed one as INTERNAL, and give no reason. */
const UNDECODED = { session: { ...CollectivesService.session, requestDeserialize: (bytes: Buffer) => bytes } };

export function addCollectivesService(server: Server, services: SessionServices, callers: Callers): void {
  server.addService(UNDECODED, {
    session: duplex<Buffer, SessionResponse>((stream) => {
      const { call } = stream;
      const caller = callers.user(call);
      // grpc-js counts queued messages, not their bytes.
      let backlog = 0;
      let saidAll = false;
      // Until its responses are out, a session counts against its user's limit.
      const closeIfDone = (): void => void (saidAll && session.idle && backlog === 0 && stream.close());
      const pace = (): void => {
        if (session.stalled || backlog > MAX_BACKLOG_BYTES) call.pause();
        else call.resume();
        closeIfDone();
      };
      const session: Session = new Session(caller, services, {
        stallChanged: pace,
        respond(response) {
          const weight = weightOf(response);
          if ((backlog += weight) > MAX_BACKLOG_BYTES) call.pause();
          stream.send(response, () => {
            backlog -= weight;
            pace();
          });
        },
      });
      const stopWatching = watchExit(caller.pid, () => {
        session.close("its process exited");
        stream.close();
      });
      return {
        message: (bytes) => session.handle(decodeRequest(bytes)),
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
  });
}
