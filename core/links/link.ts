// A link joins two agents, or a DPU and a direct rank. It carries frames in order, and the data plane reads and writes
// the regions that the other side has granted. Engines work the same over every kind of link. Each kind is a transport
// behind core/native/plane/transports/link.h, and choice.ts picks one.
//
//   rdma   A host and its DPU, or two engines. It uses no host CPU per byte.
//   tcp    The same pairs, where RDMA does not work.
//   local  An engine and the segments of its own agent.
//   dma    A host and its DPU, in the lab only. The DPU's process does the copies, in place of a card's DMA engine.
import { OfframpError, messageOf } from "../../common/errors.js";
import { Frame, type Span } from "../../common/agents/internal.js";
import { DEFAULT_TIMEOUT_MS } from "../../common/limits.js";
import type { Grantee, LocalSpan, Region } from "../memory/region.js";
import type { CloseInfo, LaneOptions, RdmaOptions } from "../native/plane.js";
import { rdmaFactory, whyNoVerbs } from "../native/rdma.js";
import { system } from "../native/system.js";
import type { RemoteSpan } from "../plane/copy.js";
import type { LinkListener, Plane } from "../plane/plane.js";
import { withTimeout } from "./measure.js";

export type { CloseInfo };
export const LINK_KINDS = ["rdma", "tcp", "dma"] as const;
export type LinkKind = (typeof LINK_KINDS)[number];

/** The most that one read, write or message may move. */
export const MAX_TRANSFER_BYTES = 4 * 2 ** 20;

/** A region up to this size is pinned inline, which takes about as long as handing the work to another thread. */
const MOST_PINNED_AT_ONCE = 2 ** 20;

const rdmaOptions = ({ trafficClass }: Plane, kind: string): RdmaOptions | undefined =>
  kind === "rdma" && !whyNoVerbs() ? { factory: rdmaFactory(), trafficClass } : undefined;

export interface LinkHandler {
  /** Throwing closes the link. */
  frame(frame: Frame): void;
  /** Called once, also after `close`. */
  closed(closure: CloseInfo): void;
}

/** Creates a link's secondary connections; see secondary-connections.ts. */
export interface Secondaries {
  /** Whether a secondary was ever asked for. */
  readonly used: boolean;
  need(stripe: number): void;
  forget(stripe: number): void;
  /** Called with every frame. Returns true if the frame was about secondary connections. */
  handleFrame(frame: Frame): boolean;
}

export class Link implements Grantee, LinkListener {
  handler: LinkHandler | undefined;
  secondaries: Secondaries | undefined;
  closure: CloseInfo | undefined;
  /** Called once, when the other side first speaks. */
  onOpen: (() => void) | undefined;
  /** For each granted region, the id and offset by which the other side addresses its first byte. */
  private readonly granted = new Map<Region, { region: number; offset: number }>();
  /** Why `prepare` failed. The next `grant` throws this error, because a retry there could block for as long. */
  private readonly unpinned = new WeakMap<Region, unknown>();

  private constructor(
    readonly plane: Plane,
    readonly id: number,
    readonly kind: LinkKind | "local",
    /** IP addresses. */
    readonly ends = { local: "", remote: "" },
  ) {
    plane.links.set(id, this);
    if (kind !== "local") plane.countSockets(1);
  }

  /** Takes over an admitted socket. The side that dialled says nothing until `onOpen`. */
  static over(plane: Plane, kind: LinkKind, socket: number, dialled: boolean): Link {
    const ends = system().endsOf(socket);
    return new Link(plane, plane.driven.open(kind, socket, dialled, rdmaOptions(plane, kind)), kind, ends);
  }

  /** A direct lane, to a process of the host at the other end of `home`. It takes over the socket. */
  static toProcess({ plane, kind }: Link, socket: number, terms: LaneOptions): Link {
    return new Link(plane, plane.driven.openLane(kind, socket, terms, rdmaOptions(plane, kind)), kind);
  }

  /** Between an engine and the segments of its own agent. */
  static pair(plane: Plane): [Link, Link] {
    const [near, far] = plane.driven.openLocal();
    return [new Link(plane, near, "local"), new Link(plane, far, "local")];
  }

  get grants(): Region[] {
    return [...this.granted.keys()];
  }

  send(frame: Frame): void {
    if (!this.closure) this.plane.driven.send(this.id, Frame.encode(frame).finish());
  }

  /**
   * Lets the other side read and write the whole region, until it is revoked or released. The span's offset need not
   * be the region's own, but adding to it moves within the region. Throws RESOURCE_EXHAUSTED if it cannot be pinned.
   */
  grant({ region, offset, length }: LocalSpan): Span {
    if (this.closure || region.released || region.length === 0) return { region: 0, offset: 0, length };
    const start = this.granted.get(region) ?? this.grantWhole(region);
    return { region: start.region, offset: start.offset + offset, length };
  }

  /** Whether `grant` would block the event loop while it pins the region. If so, call `prepare` first. */
  isSlowToGrant(region: Region): boolean {
    return this.kind === "rdma" && region.length > MOST_PINNED_AT_ONCE && !this.closure && !this.granted.has(region);
  }

  /** Grants a region, pinning it on another thread. It never rejects: `grant` throws what went wrong. */
  async prepare(region: Region): Promise<void> {
    const pin = async (): Promise<void> => {
      if (region.released) return;
      await this.plane.native.prepare(this.id, region);
      if (region.released) this.plane.driven.revoke(this.id, region.id);
      else this.grant({ region, offset: 0, length: region.length });
    };
    this.unpinned.delete(region);
    await withTimeout(DEFAULT_TIMEOUT_MS, pin()).catch((error) => this.unpinned.set(region, error));
  }

  revoke(region: Region): void {
    if (this.granted.delete(region)) this.plane.driven.revoke(this.id, region.id);
    region.grantees.delete(this);
  }

  unpin(region: Region): void {
    if (this.kind === "rdma") this.revoke(region);
  }

  /** Turns a span that the other side has granted into the source or destination of a copy. */
  reach({ region, offset, length }: Span): RemoteSpan {
    return { link: this, region, offset, length };
  }

  close(reason: string): void {
    if (!this.closure) this.linkClosed(this.plane.driven.close(this.id, reason));
  }

  linkOpened(): void {
    this.onOpen?.();
  }

  linkFrame(bytes: Buffer): void {
    try {
      const frame = Frame.decode(bytes);
      if (!this.secondaries?.handleFrame(frame)) this.handler?.frame(frame);
    } catch (error) {
      this.close(`it broke the protocol: ${messageOf(error)}`);
    }
  }

  linkClosed(closure: CloseInfo): void {
    this.closure = closure;
    this.plane.links.delete(this.id);
    if (this.kind !== "local") this.plane.countSockets(-1);
    for (const region of this.granted.keys()) this.revoke(region);
    this.handler?.closed(closure);
  }

  secondaryNeeded(stripe: number): void {
    this.secondaries?.need(stripe);
  }

  secondaryClosed(stripe: number): void {
    this.secondaries?.forget(stripe);
  }

  private grantWhole(region: Region): { region: number; offset: number } {
    try {
      const failure = this.unpinned.get(region);
      if (this.unpinned.delete(region)) throw failure;
      const start = this.plane.driven.grant(this.id, region);
      this.granted.set(region, start);
      region.grantees.add(this);
      return start;
    } catch (cause) {
      if (!(cause as { exhausted?: boolean }).exhausted) throw cause;
      throw new OfframpError("RESOURCE_EXHAUSTED", messageOf(cause), { cause });
    }
  }
}
