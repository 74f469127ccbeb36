// One membership's way to its agent for one-sided requests, and the memory that they have lent.
import type { Extent, LocalExtent, OneSided, OneSidedResult } from "../../../common/api.js";
import { invalid, type OfframpError } from "../../../common/errors.js";
import { bytesOf } from "../arguments.js";
import { checkNotFired, type Calls, type Connection } from "../calls.js";
import type { Carrier } from "../memory.js";
import { expect } from "../session.js";

export type Op = NonNullable<OneSided["op"]>;

const NO_BYTES: Extent = { segment: 0, offset: 0, length: 0 };

/** An array's bytes, where the agent can reach them, until `release`. */
export interface Lent {
  readonly extent: Extent;
  readonly carrier: Carrier;
  release(failed?: boolean): void;
}

export const inMemory = (memory: Extent): LocalExtent => ({ place: { $case: "memory", memory } });

export class Channel {
  private readonly lent = new Set<Carrier>();
  /** The memory of deleted segments that transfers still name. */
  private readonly unwanted = new Set<ArrayBufferLike>();

  constructor(
    readonly connection: Connection,
    readonly calls: Calls,
    readonly rank: number,
    readonly size: number,
  ) {}

  async ask(op: Op, signal?: AbortSignal): Promise<OneSidedResult> {
    const { calls } = this;
    calls.checkMember();
    checkNotFired(signal);
    const request = { $case: "oneSided", oneSided: { group: calls.group, op } } as const;
    return expect("oneSided", await calls.session.ask(request, { signal, fence: this.fence })).oneSided;
  }

  /** For an array that the DPU is to reach while the caller goes on, which a copy could not stand in for. */
  share(name: string, array: unknown): Lent {
    const bytes = bytesOf(name, array);
    if (this.connection.memory.isShared(bytes.buffer)) return this.lend(bytes, false);
    const remedy = "use client.allocate on the agent's machine, or copy it into a segment with put";
    throw invalid(`${name} is not in memory that is shared with the agent; ${remedy}`);
  }

  /** Unless it is shared, `bytes` must not be empty, and its carrier must upload before `extent` is used. */
  lend(bytes: Uint8Array, read: boolean): Lent {
    const carrier = this.connection.memory.carry(bytes, read);
    const { place } = carrier.operand();
    this.lent.add(carrier);
    const release = (failed = false): void => {
      if (!this.lent.delete(carrier)) return;
      carrier.release?.(failed);
      if (this.unwanted.delete(bytes.buffer)) void this.free(bytes.buffer);
    };
    return { extent: place?.$case === "range" ? place.range : NO_BYTES, carrier, release };
  }

  /** Now, or when the last transfer that names it has been waited for. */
  async free(buffer: ArrayBufferLike): Promise<void> {
    await this.connection.memory.free(buffer).catch(() => this.unwanted.add(buffer));
  }

  /** Once the rank has left. With an `error`, nobody could vouch that its DPU has stopped writing. */
  close(error: OfframpError | undefined): void {
    if (error) this.fence(error);
    for (const carrier of this.lent) carrier.release?.(false);
    this.lent.clear();
    for (const buffer of this.unwanted) void this.free(buffer);
  }

  /** Other ranks' writes come unasked, so a DPU that cannot be stopped may reach anything that was lent. */
  private readonly fence = (error: OfframpError): void => {
    for (const carrier of this.lent) carrier.fence?.(error);
  };
}
