// Sessions over gRPC.
import type { handleBidiStreamingCall } from "@grpc/grpc-js";
import { SessionResponse } from "../../../common/api.js";
import { MAX_BACKLOG_BYTES, Session, type SessionServices } from "../../sessions/session.js";
import { bytesField, recycle, sendParts, type Parts } from "../server/bulk-messages.js";
import { watchExit, type Callers } from "../server/callers.js";
import { duplex } from "../server/handlers.js";
import { decodeSessionRequest } from "../server/requests.js";

/** The memory that a queued response takes in addition to its payload. */
const OVERHEAD_BYTES = 1024;
/** SessionResponse.data. */
const DATA_FIELD = 6;

function encode(response: SessionResponse): Parts {
  const { body } = response;
  if (body?.$case !== "data") return [SessionResponse.encode(response).finish()];
  const rest = SessionResponse.encode({ ...response, body: undefined }).finish();
  return [rest, ...bytesField(DATA_FIELD, body.data)];
}

export const sessionHandler = (services: SessionServices, callers: Callers): handleBidiStreamingCall<Buffer, Buffer> =>
  duplex((stream) => {
    const { call } = stream;
    const caller = callers.user(call);
    // grpc-js counts queued messages, not their bytes.
    let backlog = 0;
    let inputEnded = false;
    // Until its responses are out, a session counts against its user's limit.
    const closeIfDone = (): void => void (inputEnded && session.idle && backlog === 0 && stream.close());
    const updateFlowControl = (): void => {
      if (session.stalled || backlog > MAX_BACKLOG_BYTES) call.pause();
      else call.resume();
      closeIfDone();
    };
    const session: Session = new Session(caller, services, {
      stallChanged: updateFlowControl,
      respond(response) {
        const sent = (): void => {
          backlog -= weight;
          updateFlowControl();
        };
        const weight = OVERHEAD_BYTES + sendParts(stream, encode(response), sent);
        if ((backlog += weight) > MAX_BACKLOG_BYTES) call.pause();
      },
    });
    const stopWatching = watchExit(caller.pid, () => {
      session.close("its process exited");
      stream.close();
    });
    return {
      message(bytes) {
        const request = decodeSessionRequest(bytes);
        session.handle(request);
        // Only a Write is certain to have finished with its bytes by now.
        if (request.body?.$case === "write") recycle(bytes);
      },
      halfClosed() {
        inputEnded = true;
        closeIfDone();
      },
      closed() {
        stopWatching();
        session.close("its session closed");
      },
    };
  });
