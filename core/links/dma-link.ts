import { closeSync, constants, fstatSync, openSync } from "node:fs";
import { Handle, type Span } from "../../proto/internal.js";
import { Region, viewOf, type LocalSpan } from "../memory/region.js";
import { system } from "../native/system.js";
import type { Done, Link, Loan } from "./link.js";
import { copy, loanOf } from "./local-link.js";
import { TcpLink } from "./tcp-link.js";
import { Kind, type Sink } from "./wire.js";

/** A DMA engine writes to memory, and not through the DPU's cache. Shorter writes are quicker through it. */
const UNCACHED_BYTES = 256 * 1024;

/**
 * For the lab only, where host and DPU share a kernel. The DPU's process maps each region that the host grants and
 * copies with its own core, standing in for the card's DMA engine. Frames still go over TCP.
 */
export class DmaLink extends TcpLink {
  override readonly kind = "dma";
  /** The other side's regions, by its ids. */
  private readonly mapped = new Map<number, Region>();

  constructor(
    private readonly socket: number,
    trunk?: Link,
  ) {
    super(socket, trunk);
  }

  /** The other side takes a hang-up for a fence, so each loan keeps the socket open. */
  override lend(remote: Span): Loan | undefined {
    const span = this.reach(remote);
    if (!span) return undefined;
    const kept = system().duplicate(this.socket);
    const loan = loanOf(span)!;
    return {
      span,
      end() {
        loan.end();
        system().close(kept);
      },
    };
  }

  override read(local: LocalSpan, remote: Span, done: Done): void {
    if (!this.closure) copy(this.reach(remote), local, done);
  }

  override write(local: LocalSpan, remote: Span, done: Done): void {
    if (this.closure) return;
    const target = this.reach(remote);
    if (!target || local.length < UNCACHED_BYTES) return copy(local, target, done);
    system().copyPastCache(viewOf(target), viewOf(local));
    done(true);
  }

  override revoke(region: Region): void {
    super.revoke(region);
    this.wire.send(Kind.UNSHARE, { region: region.id, offset: 0, length: 0 });
  }

  protected override announce({ id, fd }: Region): void {
    this.sendMessage(Kind.SHARE, id, Handle.encode({ pid: process.pid, fd, inode: fstatSync(fd).ino }).finish());
  }

  protected override record(kind: Kind, span: Span): Sink | undefined {
    if (kind === Kind.SHARE) return this.receiveMessage(span, (bytes) => this.map(span.region, Handle.decode(bytes)));
    if (kind !== Kind.UNSHARE) return super.record(kind, span);
    this.unmap(span.region);
    return undefined;
  }

  protected override closed(reason: string, hungUp: boolean): void {
    for (const id of this.mapped.keys()) this.unmap(id);
    super.closed(reason, hungUp);
  }

  /** The region may have been released since, and its descriptor reused. Transfers to it are then refused. */
  private map(id: number, { pid, fd, inode }: Handle): void {
    this.unmap(id);
    let opened: number | undefined;
    try {
      opened = openSync(`/proc/${pid}/fd/${fd}`, constants.O_RDWR | constants.O_NONBLOCK | constants.O_NOCTTY);
      if (fstatSync(opened).ino === inode) this.mapped.set(id, Region.adopt(system().duplicate(opened)));
    } catch {
      // As above.
    } finally {
      if (opened !== undefined) closeSync(opened);
    }
  }

  private unmap(id: number): void {
    this.mapped.get(id)?.release();
    this.mapped.delete(id);
  }

  private reach({ region: id, offset, length }: Span): LocalSpan | undefined {
    const region = this.mapped.get(id);
    return region?.contains(offset, length) ? { region, offset, length } : undefined;
  }
}
