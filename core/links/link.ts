import type { Frame, Span } from "../../proto/internal.js";
import type { Grantee, LocalSpan, Region } from "../memory/region.js";
import type { Watch } from "../native/system.js";

/** The most that one read or write may move. */
export const MAX_TRANSFER_BYTES = 4 * 2 ** 20;

/** `ok` is false if the remote span was not granted. May be called before `read` or `write` returns. */
export type Done = (ok: boolean) => void;

export interface Closure {
  readonly reason: string;
  /** The other side can no longer reach our memory: it hung up, or the link never let it do so unaided. */
  readonly fenced: boolean;
  /** Both sides live, but one could not pin the connection's queues. */
  readonly exhausted?: boolean;
}

/** The other side's memory, for another thread to use. That side is not told that it is fenced before `end`. */
export interface Loan {
  readonly span: LocalSpan;
  end(): void;
}

export interface LinkHandler {
  /** Throwing closes the link. */
  frame(frame: Frame): void;
  /** Called once, also after `close`. Reads and writes under way then never finish. */
  closed(closure: Closure): void;
}

/** Lets a relay send and take frames on a link's own socket. */
export interface Outlet {
  readonly watch: Watch;
  readonly spill: (rest: Uint8Array) => void;
  recordOf(frame: Frame): Uint8Array;
}

/**
 * Frames and one-sided transfers between two agents. Frames arrive in order, and one sent after a write arrives after
 * that write's data. Only frames reach the handler. An engine cannot tell one kind of link from another.
 */
export abstract class Link implements Grantee {
  abstract readonly kind: "rdma" | "tcp" | "dma" | "local";
  handler: LinkHandler | undefined;
  closure: Closure | undefined;
  private readonly granted = new Map<number, Region>();
  private readonly branches = new Set<Link>();

  /** A link with a `trunk` is a branch of it: it reaches what the trunk grants, and closes when the trunk does. */
  constructor(protected readonly trunk?: Link) {
    trunk?.branches.add(this);
  }

  /** Unset if its frames do not travel on a socket. */
  get outlet(): Outlet | undefined {
    return undefined;
  }

  get grants(): Region[] {
    return [...this.granted.values()];
  }

  abstract send(frame: Frame): void;

  /** Done when `local` holds the bytes. Like `write` and `grant`, throws RESOURCE_EXHAUSTED if memory cannot be pinned. */
  abstract read(local: LocalSpan, remote: Span, done: Done): void;

  /** Done when `local` may be reused. Bytes for a span that is no longer granted may be dropped without a word. */
  abstract write(local: LocalSpan, remote: Span, done: Done): void;

  abstract close(reason: string): void;

  /** Only on links that reach the other side's memory directly. The others need a branch for each thread. */
  lend?(remote: Span): Loan | undefined;

  /**
   * Lets the other side read and write the whole region, until it is revoked or released. The span's offset need not
   * be the region's own, but adding to it moves within the region.
   */
  grant({ region, offset, length }: LocalSpan): Span {
    if (!this.closure && !this.granted.has(region.id)) {
      this.granted.set(region.id, region);
      region.grantees.add(this);
      this.announce?.(region);
    }
    return { region: region.id, offset, length };
  }

  revoke(region: Region): void {
    this.granted.delete(region.id);
    region.grantees.delete(this);
  }

  /** For links whose other side must prepare before it can reach a region. */
  protected announce?(region: Region): void;

  /** The memory behind a span that the other side names, if it may reach it. */
  protected resolve({ region: id, offset, length }: Span): LocalSpan | undefined {
    const region = (this.trunk ?? this).granted.get(id);
    return region?.contains(offset, length) ? { region, offset, length } : undefined;
  }

  protected finish(closure: Closure): void {
    if (this.closure) return;
    this.closure = closure;
    for (const region of this.granted.values()) this.revoke(region);
    for (const branch of this.branches) branch.close(closure.reason);
    // A branch that may still write stays in the set, and takes its trunk with it.
    if (closure.fenced) this.trunk?.branches.delete(this);
    else this.trunk?.close(closure.reason);
    if (this.branches.size > 0) this.closure = { ...closure, fenced: false };
    this.handler?.closed(this.closure);
  }
}
