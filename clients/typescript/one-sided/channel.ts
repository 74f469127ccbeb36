// Sends one rank's one-sided requests to its agent, and tracks the memory that they expose to the DPU.
import type { Extent, LocalExtent, OneSided, OneSidedResult } from "../../../common/api.js";
import { invalid, type OfframpError } from "../../../common/errors.js";
import { bytesOf } from "../arguments.js";
import { checkNotFired, type Calls, type Connection } from "../calls.js";
import type { Binding } from "../memory.js";
import { expect } from "../session.js";

export type Op = NonNullable<OneSided["op"]>;

const NO_BYTES: Extent = { segment: 0, offset: 0, length: 0 };

/** An array's bytes, which the agent can reach until `release`. */
export interface Region {
  readonly extent: Extent;
  readonly binding: Binding;
  release(failed?: boolean): void;
}

export const inMemory = (memory: Extent): LocalExtent => ({ place: { $case: "memory", memory } });

export class Channel {
  private readonly bindings = new Set<Binding>();
  /** The memory of deleted segments that transfers still name. */
  private readonly freeWhenUnused = new Set<ArrayBufferLike>();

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

  /**
   * Exposes an array that the DPU accesses while the caller goes on. A copy would not do, so the array must be shared.
   */
  share(name: string, array: unknown): Region {
    const bytes = bytesOf(name, array);
    if (this.connection.memory.isShared(bytes.buffer)) return this.expose(bytes, false);
    const remedy = "use client.allocate on the agent's machine, or copy it into a segment with put";
    throw invalid(`${name} is not in memory that is shared with the agent; ${remedy}`);
  }

  /** If `bytes` is not shared, it must not be empty, and its binding must upload before `extent` is used. */
  expose(bytes: Uint8Array, read: boolean): Region {
    const binding = this.connection.memory.bind(bytes, read);
    const { place } = binding.operand();
    this.bindings.add(binding);
    const release = (failed = false): void => {
      if (!this.bindings.delete(binding)) return;
      binding.release?.(failed);
      if (this.freeWhenUnused.delete(bytes.buffer)) void this.free(bytes.buffer);
    };
    return { extent: place?.$case === "range" ? place.range : NO_BYTES, binding, release };
  }

  /** Frees the buffer now, or once the last transfer that uses it has been waited for. */
  async free(buffer: ArrayBufferLike): Promise<void> {
    await this.connection.memory.free(buffer).catch(() => this.freeWhenUnused.add(buffer));
  }

  /** Call this once the rank has left. An `error` means that the DPU may still be writing. */
  close(error: OfframpError | undefined): void {
    if (error) this.fence(error);
    for (const binding of this.bindings) binding.release?.(false);
    this.bindings.clear();
    for (const buffer of this.freeWhenUnused) void this.free(buffer);
  }

  /** Other ranks can write at any time, so a DPU that cannot be stopped may access every exposed region. */
  private readonly fence = (error: OfframpError): void => {
    for (const binding of this.bindings) binding.fence?.(error);
  };
}
