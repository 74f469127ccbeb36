// A session's queue of waiting requests. The oldest is waiting for a group, a segment or a pin.
import { SessionRequest } from "../../common/api.js";
import { system } from "../native/system.js";

/** At any of these limits the connection stops reading, so even the client's pings go unanswered. */
const MAX_HELD = { requests: 16_384, bytes: 64 * 2 ** 20, descriptors: 64 };

export interface Held {
  readonly request: SessionRequest;
  /** The descriptor that came with the request. */
  readonly descriptor: number | undefined;
}

export class HeldRequests {
  /** Requests are stored encoded, because a decoded request may be a view of the connection's buffer. */
  private readonly all = new Map<number, { encoded: Uint8Array; descriptor: number | undefined }>();
  private bytes = 0;
  private descriptors = 0;

  get empty(): boolean {
    return this.all.size === 0;
  }

  get full(): boolean {
    const { requests, bytes, descriptors } = MAX_HELD;
    return this.all.size >= requests || this.bytes >= bytes || this.descriptors >= descriptors;
  }

  has(id: number): boolean {
    return this.all.has(id);
  }

  add({ request, descriptor }: Held): void {
    const encoded = Buffer.from(SessionRequest.encode(request).finish());
    this.all.set(request.id, { encoded, descriptor });
    this.bytes += encoded.length;
    if (descriptor !== undefined) this.descriptors++;
  }

  oldest(): Held | undefined {
    const [entry] = this.all.values();
    return entry && { request: SessionRequest.decode(entry.encoded), descriptor: entry.descriptor };
  }

  /** The caller takes ownership of the request's descriptor. */
  removeOldest(): void {
    const [id, entry] = this.all.entries().next().value!;
    this.all.delete(id);
    this.bytes -= entry.encoded.length;
    if (entry.descriptor !== undefined) this.descriptors--;
  }

  close(): void {
    for (const { descriptor } of this.all.values()) if (descriptor !== undefined) system().discard(descriptor);
    this.all.clear();
  }
}
