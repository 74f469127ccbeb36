import { Frame, type Span } from "../../proto/internal.js";
import { viewOf, type LocalSpan } from "../memory/region.js";
import { LEAST_LENT_BYTES, lent } from "./lending.js";
import { Link, MAX_TRANSFER_BYTES, type Done, type Outlet } from "./link.js";
import { Kind, NO_SPAN, Wire, recordOf, type Sink } from "./wire.js";

/** The largest frames hold every rank's counts, when a disputed alltoall is looked into. */
const MAX_FRAME_BYTES = 256 * 2 ** 20;

/** Works anywhere. The receiver's kernel copies every byte, and the sender's those of small transfers. */
export class TcpLink extends Link {
  readonly kind: Link["kind"] = "tcp";
  /** Called once, when the other side first speaks. */
  onOpen: (() => void) | undefined;
  protected readonly wire: Wire;
  private readonly reads: { local: LocalSpan; done: Done }[] = [];
  /** Pages that were lent to the kernel may still reach the other side, with whatever is written to them later. */
  private hasLent = false;

  /** Takes over a connected, admitted socket. */
  constructor(fd: number, trunk?: Link) {
    super(trunk);
    this.wire = new Wire(fd, {
      record: (kind, span) => {
        const { onOpen } = this;
        this.onOpen = undefined;
        onOpen?.();
        return this.record(kind, span);
      },
      closed: (reason, hungUp) => this.closed(reason, hungUp),
    });
  }

  get ends(): Wire["ends"] {
    return this.wire.ends;
  }

  override get outlet(): Outlet | undefined {
    const { watch, spill } = this.wire;
    return { watch, spill, recordOf: (frame) => recordOf(Kind.FRAME, Frame.encode(frame).finish()) };
  }

  /** Tells the side that dialled that it was admitted. */
  greet(): void {
    this.wire.send(Kind.HEARTBEAT, NO_SPAN);
  }

  send(frame: Frame): void {
    this.sendMessage(Kind.FRAME, 0, Frame.encode(frame).finish());
  }

  read(local: LocalSpan, remote: Span, done: Done): void {
    if (this.closure) return;
    local.region.hold();
    this.reads.push({ local, done });
    this.wire.send(Kind.READ, remote);
  }

  write(local: LocalSpan, remote: Span, done: Done): void {
    if (local.length < LEAST_LENT_BYTES) return this.sendSpan(Kind.WRITE, remote, local, viewOf(local), done);
    this.sendSpan(Kind.WRITE, remote, local, lent(viewOf(local)));
    // The kernel has the pages until the other side has read them, which it has once it answers what comes after.
    this.read({ ...local, length: 0 }, NO_SPAN, () => done(true));
  }

  close(reason: string): void {
    this.wire.close(reason);
  }

  protected closed(reason: string, hungUp: boolean): void {
    for (const { local } of this.reads.splice(0)) local.region.drop();
    this.finish({ reason, fenced: hungUp || (this.kind === "tcp" && !this.hasLent) });
  }

  protected record(kind: Kind, span: Span): Sink | undefined {
    if (span.length > (kind === Kind.FRAME ? MAX_FRAME_BYTES : MAX_TRANSFER_BYTES)) {
      throw new RangeError(`a record of ${span.length} bytes`);
    }
    switch (kind) {
      case Kind.HEARTBEAT:
        return undefined;
      case Kind.FRAME:
        return this.receiveMessage(span, (bytes) => this.handler?.frame(Frame.decode(bytes)));
      case Kind.WRITE: {
        const target = this.resolve(span);
        // A write may cross the revocation of its region, which is no fault.
        if (!target) return this.receiveMessage(span, () => {});
        target.region.hold();
        return { bytes: viewOf(target), done: () => target.region.drop() };
      }
      case Kind.READ: {
        const source = this.resolve(span);
        if (source) this.sendSpan(Kind.DATA, span, source, this.answerFrom(source));
        else this.wire.send(Kind.REFUSED, span);
        return undefined;
      }
      case Kind.DATA:
      case Kind.REFUSED:
        return this.answerRead(kind, span);
      default:
        throw new RangeError(`a record of kind ${kind}`);
    }
  }

  protected sendMessage(kind: Kind, region: number, bytes: Uint8Array): void {
    this.wire.send(kind, { region, offset: 0, length: bytes.length }, bytes);
  }

  protected receiveMessage({ length }: Span, handle: (bytes: Buffer) => void): Sink {
    const bytes = Buffer.allocUnsafe(length);
    return { bytes, done: (filled) => filled && handle(bytes) };
  }

  /** Nobody may change a span before its reader is done, and a memfd's pages never pass to another segment. */
  private answerFrom(source: LocalSpan): Uint8Array {
    if (source.length < LEAST_LENT_BYTES || source.region.fd < 0) return viewOf(source);
    this.hasLent = true;
    return lent(viewOf(source));
  }

  private sendSpan(kind: Kind, remote: Span, local: LocalSpan, bytes: Uint8Array, done?: Done): void {
    local.region.hold();
    this.wire.send(kind, remote, bytes, () => {
      local.region.drop();
      if (!this.closure) done?.(true);
    });
  }

  private answerRead(kind: Kind, { length }: Span): Sink | undefined {
    if (this.reads[0]?.local.length !== length) throw new RangeError("an answer to no read");
    const { local, done } = this.reads.shift()!;
    const settle = (answered: boolean): void => {
      local.region.drop();
      if (answered) done(kind === Kind.DATA);
    };
    if (kind === Kind.DATA) return { bytes: viewOf(local), done: settle };
    settle(true);
    return undefined;
  }
}
