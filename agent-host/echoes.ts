// The echo requests (pings) that a host has sent on one pairing stream. The DPU answers them in order.
import type { EchoRequest } from "../common/api.js";
import { OfframpError } from "../common/errors.js";
import { PING_MS, withTimeout } from "../core/links/measure.js";

const MAX_UNANSWERED = 16;

export class PendingEchoes {
  private readonly waiting: (() => void)[] = [];

  constructor(private readonly send: (request: EchoRequest) => void) {}

  ping(request: EchoRequest): Promise<void> {
    if (this.waiting.length >= MAX_UNANSWERED) throw new OfframpError("UNAVAILABLE", "the DPU answers no pings");
    this.send(request);
    return withTimeout(PING_MS, new Promise<void>((resolve) => this.waiting.push(resolve)));
  }

  answered(): void {
    this.waiting.shift()?.();
  }
}
