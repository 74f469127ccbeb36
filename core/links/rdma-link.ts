import { randomBytes } from "node:crypto";
import { asOfframpError } from "../../proto/errors.js";
import { Frame, type Span } from "../../proto/internal.js";
import type { LocalSpan, Region } from "../memory/region.js";
import type { Done } from "./link.js";
import { RdmaDomain, type Pin } from "./rdma-domain.js";
import { RdmaQueue } from "./rdma-queue.js";
import { TcpLink } from "./tcp-link.js";
import { Kind, NO_SPAN, type Sink } from "./wire.js";

const SECRET_BYTES = 16;
const MAX_FAREWELL_BYTES = 1024;

/**
 * The device moves the bytes, and the side that granted them spends nothing. A span holds a key and the device's
 * address. Frames and heartbeats stay on TCP, where the side that was dialled also says how to reach it by RDMA.
 */
export class RdmaLink extends TcpLink {
  override readonly kind = "rdma";
  private ownDomain: RdmaDomain | undefined;
  private ownQueue: RdmaQueue | undefined;
  private invited = false;
  private exhausted = false;
  private readonly keys = new Map<Region, Pin>();
  /** The frames behind the newest write, while that is unfinished. */
  private held: Uint8Array[] | undefined;

  /** Both are opened at first use, so that a failure has someone to be told to. */
  private get domain(): RdmaDomain {
    return this.trunk instanceof RdmaLink ? this.trunk.domain : (this.ownDomain ??= new RdmaDomain(this.ends.local));
  }

  private get queue(): RdmaQueue {
    return (this.ownQueue ??= new RdmaQueue(this.domain, (error) => this.fail(error)));
  }

  override greet(): void {
    this.invited = true;
    try {
      const secret = randomBytes(SECRET_BYTES);
      this.sendMessage(Kind.INVITATION, this.queue.listen(secret), secret);
    } catch (error) {
      // By then the link has its handler.
      queueMicrotask(() => this.fail(error));
    }
  }

  override send(frame: Frame): void {
    if (this.held) this.held.push(Frame.encode(frame).finish());
    else if (!this.closure) super.send(frame);
  }

  override read(local: LocalSpan, remote: Span, done: Done): void {
    if (this.closure) return;
    if (local.length === 0) return done(true);
    this.queue.add(false, local, remote, done);
  }

  override write(local: LocalSpan, remote: Span, done: Done): void {
    if (this.closure) return;
    if (local.length === 0) return done(true);
    const held: Uint8Array[] = [];
    this.queue.add(true, local, remote, (ok) => {
      if (this.held === held) this.held = undefined;
      for (const bytes of held) this.sendMessage(Kind.FRAME, 0, bytes);
      done(ok);
    });
    if (!this.closure) this.held = held;
  }

  /** Throws RESOURCE_EXHAUSTED if the region cannot be pinned. */
  override grant(span: LocalSpan): Span {
    const { region, offset, length } = span;
    if (this.closure || region.released || region.length === 0) return { ...NO_SPAN, length };
    let pin = this.keys.get(region);
    if (!pin) this.keys.set(region, (pin = this.domain.pin(region, true)));
    super.grant(span);
    return { region: pin.key, offset: pin.address + offset, length };
  }

  override revoke(region: Region): void {
    const pin = this.keys.get(region);
    if (pin) this.domain.unpin(pin);
    this.keys.delete(region);
    super.revoke(region);
  }

  /** Says why, as the other side may have to explain why it has no RDMA. The socket lingers until that is sent. */
  override close(reason: string): void {
    if (this.closure) return;
    const bytes = Buffer.from(reason).subarray(0, MAX_FAREWELL_BYTES);
    const span = { region: Number(this.exhausted), offset: 0, length: bytes.length };
    this.wire.send(Kind.FAREWELL, span, bytes, () => this.wire.close(reason));
    this.closed(reason);
  }

  protected override closed(reason: string): void {
    if (this.closure) return;
    this.ownQueue?.close();
    this.held = undefined;
    // Whatever the other side is doing, it now has neither a connection nor a key.
    this.finish({ reason, fenced: true, exhausted: this.exhausted });
    this.ownDomain?.native.close();
  }

  protected override record(kind: Kind, span: Span): Sink | undefined {
    if (kind === Kind.HEARTBEAT || kind === Kind.FRAME) return super.record(kind, span);
    if (kind === Kind.FAREWELL && span.length <= MAX_FAREWELL_BYTES)
      return this.receiveMessage(span, (reason) => {
        this.exhausted = span.region === 1;
        this.wire.close(`the other side says: ${reason.toString()}`);
      });
    if (kind === Kind.INVITATION && span.length === SECRET_BYTES && !this.invited)
      return this.receiveMessage(span, (secret) => this.accept(span.region, secret));
    throw new RangeError(`a record of kind ${kind}`);
  }

  protected override receiveMessage(span: Span, handle: (bytes: Buffer) => void): Sink {
    return super.receiveMessage(span, (bytes) => this.closure ?? handle(bytes));
  }

  private accept(port: number, secret: Uint8Array): void {
    this.invited = true;
    try {
      this.queue.dial(this.ends.remote, port, secret);
    } catch (error) {
      this.fail(error);
    }
  }

  private fail(thrown: unknown): void {
    const { code, message } = asOfframpError(thrown);
    this.exhausted = code === "RESOURCE_EXHAUSTED";
    this.close(message);
  }
}
