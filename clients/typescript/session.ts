// Requests and their responses, over either transport.
import type { SessionRequest, SessionResponse } from "../../common/api.js";
import { OfframpError, fromFailure } from "../../common/errors.js";
import { DEFAULT_SILENCE_SECONDS, Heartbeat } from "../../common/grpc/heartbeat.js";
import type { Route, Transport } from "./route.js";

export type Request = NonNullable<SessionRequest["body"]>;
export type Answer = SessionResponse["body"];

export interface RequestOptions {
  /**
   * Cancels the request. It still waits for the response, because only the agent knows when the buffers are safe to
   * reuse.
   */
  readonly signal?: AbortSignal;
  /** Gets the descriptor that comes with the response. */
  readonly received?: (descriptor: number | undefined) => void;
  /** Called before a failure is reported, if something may yet reach the request's memory. */
  readonly fence?: (error: OfframpError) => void;
}

interface Waiter extends RequestOptions {
  resolve(answer: Answer): void;
  reject(error: OfframpError): void;
  readonly cancel: (() => void) | undefined;
}

export class Session {
  /** Why the session is over, if it is. */
  error: OfframpError | undefined;
  /** The agent's limit, once it has answered a ping. */
  silenceSeconds = DEFAULT_SILENCE_SECONDS;
  private readonly transport: Transport;
  private readonly heartbeat: Heartbeat | undefined;
  private readonly waiters = new Map<number, Waiter>();
  private lastId = 0;

  constructor({ peer, open }: Route) {
    this.transport = open({
      response: (response, descriptor) => this.receive(response, descriptor),
      closed: (error) => this.close(error),
    });
    if (this.transport.watchesAgent) return;
    // The agent enforces call timeouts, so the client only checks that the agent is alive.
    const beat = (quietTicks: number): void => {
      if (this.waiters.size === 0) this.heartbeat!.heard();
      else if (quietTicks > 1) this.tell({ $case: "ping", ping: {} });
    };
    this.heartbeat = new Heartbeat(this.silenceSeconds, beat, (how) =>
      this.close(new OfframpError("UNAVAILABLE", `lost ${peer}: it ${how}`)),
    );
  }

  /** For a new group or segment. */
  nextNumber(): number {
    return this.transport.nextNumber();
  }

  /** On a lane, the request has been sent when this returns. */
  ask(body: Request, options: RequestOptions = {}): Promise<Answer> {
    return this.track((id) => this.transport.send({ id, body }), options);
  }

  /** Tracks a request that `send` passes to the transport under the given id. Rejects if `send` throws. */
  track(send: (id: number) => void, { signal, received, fence }: RequestOptions): Promise<Answer> {
    if (this.error) return Promise.reject(this.error);
    const id = ++this.lastId;
    return new Promise((resolve, reject) => {
      send(id);
      const cancel = signal && ((): void => this.tell({ $case: "cancel", cancel: { request: id } }));
      if (this.waiters.set(id, { signal, received, fence, resolve, reject, cancel }).size === 1)
        this.transport.keepAlive?.(true);
      if (signal?.aborted) cancel!();
      else signal?.addEventListener("abort", cancel!);
    });
  }

  /** Sends a request and ignores its response. */
  tell(body: Request): void {
    if (!this.error) this.transport.send({ id: ++this.lastId, body });
  }

  close(error: OfframpError): void {
    if (this.error) return;
    this.error = error;
    this.heartbeat?.stop();
    this.transport.close(error);
    // With the agent gone, nothing confirms that the DPU has stopped writing.
    for (const [id, waiter] of this.waiters) this.fail(this.retire(id, waiter), error, true);
  }

  private receive({ id, body, unfenced }: SessionResponse, descriptor?: number): void {
    this.heartbeat?.heard();
    if (body?.$case === "pong") this.setSilenceLimit(body.pong.silenceSeconds);
    if (id === 0 && body?.$case === "error") return this.close(fromFailure(body.error));
    const waiter = this.waiters.get(id);
    if (!waiter) return;
    this.retire(id, waiter);
    if (body?.$case === "error") return this.fail(waiter, fromFailure(body.error), unfenced);
    waiter.received?.(descriptor);
    waiter.resolve(body);
  }

  private setSilenceLimit(silenceSeconds: number): void {
    this.silenceSeconds = silenceSeconds || DEFAULT_SILENCE_SECONDS;
    if (this.heartbeat) this.heartbeat.silenceSeconds = this.silenceSeconds;
  }

  private retire(id: number, waiter: Waiter): Waiter {
    this.waiters.delete(id);
    if (this.waiters.size === 0) this.transport.keepAlive?.(false);
    waiter.signal?.removeEventListener("abort", waiter.cancel!);
    return waiter;
  }

  private fail(waiter: Waiter, error: OfframpError, unfenced: boolean): void {
    try {
      if (unfenced) waiter.fence?.(error);
      waiter.reject(error);
    } catch (cause) {
      const message = `${error.message}; do not reuse its buffers, as there is not enough memory to fence them`;
      waiter.reject(new OfframpError("RESOURCE_EXHAUSTED", message, { ranks: [...error.ranks], cause }));
    }
  }
}

/** The payload of an answer of the expected kind. */
export function expect<Case extends NonNullable<Answer>["$case"]>(
  kind: Case,
  answer: Answer,
): Extract<Answer, { $case: Case }> {
  if (answer?.$case === kind) return answer as Extract<Answer, { $case: Case }>;
  throw new OfframpError("INTERNAL", `the agent answered with ${answer?.$case ?? "nothing"} in place of ${kind}`);
}
