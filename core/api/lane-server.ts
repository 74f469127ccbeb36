// Serves one session over the lane, the Unix socket that carries session messages without gRPC.
import { SessionResponse } from "../../common/api.js";
import { OfframpError, messageOf, toFailure } from "../../common/errors.js";
import { CONNECTION_CLOSED } from "../../common/calls/start-rules.js";
import { Lane } from "../native/lane.js";
import { idleTimeoutMs } from "../platform/network/listeners.js";
import { MAX_BACKLOG_BYTES, Session, type SessionServices } from "../sessions/session.js";
import { watchExit, type User } from "./server/callers.js";
import { decodeSessionRequest } from "./server/requests.js";

export class LaneServer {
  private readonly lane: Lane;
  private readonly session: Session | undefined;
  private readonly stopWatching: () => void;
  private readonly greeting: NodeJS.Timeout;

  /** Takes ownership of `fd`. */
  constructor(fd: number, caller: User, services: SessionServices) {
    const timeoutMs = idleTimeoutMs(services.silenceSeconds);
    this.greeting = setTimeout(() => this.checkGreeted(timeoutMs), timeoutMs).unref();
    const lane = (this.lane = new Lane(fd, {
      message: (bytes) => this.session!.handle(decodeSessionRequest(bytes)),
      failing: (error) => this.sendError(error),
      drained: () => this.updateFlowControl(),
      closed: (error) => this.close(error ? messageOf(error) : CONNECTION_CLOSED),
    }));
    this.stopWatching = watchExit(caller.pid, () => {
      lane.catchUp();
      this.close("its process exited");
    });
    try {
      this.session = new Session(caller, services, {
        respond: (response, descriptor) => this.respond(response, descriptor),
        stallChanged: () => this.updateFlowControl(),
        claimDescriptor: () => lane.claimDescriptor(),
      });
    } catch (error) {
      this.refuse(error);
    }
  }

  private respond(response: SessionResponse, descriptor?: number): void {
    this.lane.send(SessionResponse.encode(response).finish(), descriptor);
    if (this.lane.backlog > MAX_BACKLOG_BYTES) this.lane.pause();
  }

  private updateFlowControl(): void {
    if (this.session?.stalled || this.lane.backlog > MAX_BACKLOG_BYTES) this.lane.pause();
    else this.lane.resume();
  }

  private checkGreeted(waitedMs: number): void {
    // If the agent was frozen or busy, the greeting may be waiting unread.
    this.lane.catchUp();
    if (!this.lane.greeted) this.refuse(new OfframpError("TIMED_OUT", `no greeting came in ${waitedMs / 1000} s`));
  }

  /** The lane has no trailers, so a final response with id 0 tells the client why it is closing. */
  private sendError(error: unknown): void {
    this.respond({ id: 0, body: { $case: "error", error: toFailure(error) }, unfenced: false });
  }

  private refuse(error: unknown): void {
    this.sendError(error);
    this.close(messageOf(error));
  }

  private close(reason: string): void {
    clearTimeout(this.greeting);
    this.stopWatching();
    this.lane.close();
    this.session?.close(reason);
  }
}
