// Sessions over the lane.
import { SessionRequest, SessionResponse } from "../../proto/api.js";
import { OfframpError, messageOf, toFailure } from "../../proto/errors.js";
import { SILENCE_MS } from "../../proto/heartbeat.js";
import { Lane } from "../native/lane.js";
import { MAX_BACKLOG_BYTES, Session, type SessionServices } from "../sessions/session.js";
import { watchExit, type User } from "./callers.js";

function decode(bytes: Uint8Array): SessionRequest {
  try {
    return SessionRequest.decode(bytes);
  } catch (cause) {
    throw new OfframpError("INVALID_ARGUMENT", `a request cannot be decoded: ${messageOf(cause)}`, { cause });
  }
}

export class LaneEdge {
  private readonly lane: Lane;
  private readonly session: Session | undefined;
  private readonly stopWatching: () => void;
  private readonly greeting = setTimeout(() => this.lane.greeted || this.close("it never spoke"), SILENCE_MS).unref();

  /** Takes over `fd`. */
  constructor(fd: number, caller: User, services: SessionServices) {
    const lane = (this.lane = new Lane(fd, {
      message: (bytes) => {
        try {
          this.session!.handle(decode(bytes));
        } catch (error) {
          this.refuse(error);
        }
      },
      drained: () => lane.resume(),
      closed: (error) => this.close(error ? messageOf(error) : "its process exited, or closed its session"),
    }));
    this.stopWatching = watchExit(caller.pid, () => {
      lane.catchUp();
      this.close("its process exited");
    });
    try {
      this.session = new Session(caller, services, {
        respond: (response, descriptor) => this.respond(response, descriptor),
        claimDescriptor: () => lane.claimDescriptor(),
      });
    } catch (error) {
      this.refuse(error);
    }
  }

  private respond(response: SessionResponse, descriptor?: number): void {
    this.lane.send(SessionResponse.encode(response).finish(), descriptor);
    if (this.lane.queuedBytes > MAX_BACKLOG_BYTES) this.lane.pause();
  }

  /** The lane has no trailers, so a last response with id 0 says why it closes. */
  private refuse(error: unknown): void {
    this.respond({ id: 0, body: { $case: "error", error: toFailure(error) }, unfenced: false });
    this.close(messageOf(error));
  }

  private close(reason: string): void {
    clearTimeout(this.greeting);
    this.stopWatching();
    this.lane.close();
    this.session?.close(reason);
  }
}
