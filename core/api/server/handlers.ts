// Wrappers for gRPC handlers. They send an OfframpError's code and message, where grpc-js would send "Unknown error".
import type { ServerDuplexStream, ServerUnaryCall, handleBidiStreamingCall, handleUnaryCall } from "@grpc/grpc-js";
import { OfframpError } from "../../../common/errors.js";
import { toStatus } from "../../../common/grpc/grpc.js";

export function unary<Request, Response>(
  handle: (call: ServerUnaryCall<Request, Response>) => Response | Promise<Response>,
): handleUnaryCall<Request, Response> {
  return (call, answer) => {
    new Promise<Response>((resolve) => resolve(handle(call))).then(
      (response) => answer(null, response),
      (error) => answer(toStatus(error)),
    );
  };
}

export interface StreamHandler<Request> {
  /** Throwing fails the stream. */
  message(request: Request): void;
  /** The caller has finished sending, and is still reading. By default this closes the stream. */
  halfClosed?(): void;
  /** Called once, however the stream ends. */
  closed(error?: unknown): void;
}

/** A server's side of a bidirectional stream. */
export class Stream<Request, Response> {
  private conversation: StreamHandler<Request> | undefined;
  private open = true;
  private opening: NodeJS.Timeout | undefined;

  constructor(readonly call: ServerDuplexStream<Request, Response>) {}

  get isOpen(): boolean {
    return this.open;
  }

  begin(createHandler: (stream: this) => StreamHandler<Request>): void {
    const { call } = this;
    call.on("cancelled", () => this.close());
    call.on("error", () => {});
    this.guard(() => {
      const conversation = (this.conversation = createHandler(this));
      call.on("data", (request: Request) => this.guard(() => conversation.message(request)));
      call.on("end", () => (conversation.halfClosed ? conversation.halfClosed() : this.close()));
    });
  }

  /** Closes the stream if `opened` is still false after `seconds`. */
  expectOpening(seconds: number, opened: () => boolean): void {
    const silent = new OfframpError("TIMED_OUT", "the stream was opened, and nothing was sent on it");
    this.opening = setTimeout(() => opened() || this.close(silent), 1000 * seconds).unref();
  }

  send(response: Response, sent?: (error?: Error | null) => void): void {
    if (this.open) this.call.write(response, sent);
  }

  close(error?: unknown): void {
    if (!this.open) return;
    this.open = false;
    clearTimeout(this.opening);
    if (error) this.call.emit("error", toStatus(error));
    else this.call.end();
    this.conversation?.closed(error);
  }

  private guard(work: () => void): void {
    try {
      if (this.open) work();
    } catch (error) {
      this.close(error);
    }
  }
}

export function duplex<Request, Response>(
  createHandler: (stream: Stream<Request, Response>) => StreamHandler<Request>,
): handleBidiStreamingCall<Request, Response> {
  return (call) => new Stream(call).begin(createHandler);
}
