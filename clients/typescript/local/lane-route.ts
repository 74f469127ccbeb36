// The route to the agent on this machine: libofframp, driven by Node's event loop.
import { resolve } from "node:path";
import { ChannelCredentials, Client } from "@grpc/grpc-js";
import { checked, library, type Collected, type NativeClient } from "../../../core/native/client.js";
import { READABLE, system, type Watch } from "../../../core/native/system.js";
import { ErrorCode, SessionRequest, SessionResponse } from "../../../common/api.js";
import { OfframpError, fromFailure, invalid, toFailure } from "../../../common/errors.js";
import { CHANNEL_OPTIONS } from "../../../common/grpc/grpc.js";
import type { Receiver, Route, Transport } from "../route.js";

/** Idle staging counts against the user's limit, so it is freed after this many ticks of about a second. */
const IDLE_STAGING_TICKS = 10;
const NOTHING = new Uint8Array();

/** A Watch closes its descriptor, so it gets one of its own. */
function descriptorOf(native: NativeClient): number {
  try {
    return system().duplicate(native.descriptor());
  } catch (cause) {
    const message = "this process has too many open files; raise `ulimit -n`";
    native.end(ErrorCode.RESOURCE_EXHAUSTED, message);
    throw new OfframpError("RESOURCE_EXHAUSTED", message, { cause });
  }
}

class LibraryTransport implements Transport {
  readonly watchesAgent = true;
  private readonly watch: Watch;
  private timer: NodeJS.Timeout | undefined;
  private idleTicks = 0;

  constructor(
    private readonly native: NativeClient,
    private readonly receiver: Receiver,
  ) {
    this.watch = new (system().Watch)(descriptorOf(native), () => this.progress());
    this.watch.want(READABLE);
    this.watch.keepAlive(false);
    this.schedule();
  }

  nextNumber(): number {
    return this.native.nextNumber();
  }

  send({ id, body }: SessionRequest): void {
    if (body?.$case === "cancel") return this.native.cancel(body.cancel.request);
    if (!this.native.forward(id, SessionRequest.encode({ id: 0, body }).finish()))
      queueMicrotask(() => this.progress());
  }

  keepAlive(keep: boolean): void {
    this.idleTicks = 0;
    this.watch.keepAlive(keep);
  }

  close(error: OfframpError): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.watch.close();
    this.native.end(toFailure(error).code, error.message);
    this.collect();
  }

  private schedule(): void {
    const tick = (): void => {
      if (++this.idleTicks === IDLE_STAGING_TICKS) this.native.trimStaging();
      this.progress();
      if (this.timer) this.schedule();
    };
    this.timer = setTimeout(tick, this.native.idleMs()).unref();
  }

  private progress(): void {
    if (!this.timer) return;
    const ended = this.native.progress();
    if (ended) this.receiver.closed(fromFailure(ended));
    else this.collect();
  }

  private collect(): void {
    for (let next; (next = this.native.collect());) this.deliver(next);
  }

  private deliver(collected: Collected): void {
    const { id } = collected;
    if ("result" in collected) {
      const result = { ...collected.result, data: NOTHING };
      this.receiver.response({ id, body: { $case: "result", result }, unfenced: false });
    } else if ("error" in collected) {
      this.receiver.response({ id, body: { $case: "error", error: collected.error }, unfenced: collected.unfenced });
    } else {
      this.receiver.response({ ...SessionResponse.decode(collected.response), id }, collected.descriptor);
    }
  }
}

/** Each route can open only one session. */
export function laneRoute(socket: string): Route & { readonly native: NativeClient } {
  if (socket.includes("\0")) throw invalid("the socket's path has a NUL in it");
  // Load the addon before connecting. A first use compiles it, and the agent would not wait that long for a request.
  system();
  const native = checked(() => new (library().Client)(socket));
  const target = `unix:${resolve(socket)}`;
  return {
    native,
    peer: `the agent at ${socket}`,
    open: (receiver) => new LibraryTransport(native, receiver),
    dial: () => new Client(target, ChannelCredentials.createInsecure(), CHANNEL_OPTIONS),
  };
}
