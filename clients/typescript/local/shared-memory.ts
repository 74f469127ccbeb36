// Memory on the agent's machine. Allocated arrays are segments shared with the agent, so one-sided calls can use them.
import { checked, type NativeClient, type NativeSegment } from "../../../core/native/client.js";
import { system } from "../../../core/native/system.js";
import { fromFailure, toFailure, type OfframpError } from "../../../common/errors.js";
import { openMapping } from "./mapping.js";
import { inUse, notOurs, rangeOf, type Binding, type Memory } from "../memory.js";
import { expect, type Session } from "../session.js";

interface Allocation {
  readonly id: number;
  readonly mapping: number;
  /** The library's own view, which the caller cannot detach. */
  readonly pages: ArrayBuffer;
  readonly segment: NativeSegment;
}

export class SharedMemory implements Memory {
  private readonly allocations = new Map<ArrayBufferLike, Allocation>();

  constructor(
    private readonly session: Session,
    private readonly native: NativeClient,
  ) {}

  async allocate(bytes: number): Promise<ArrayBuffer> {
    const { session, native } = this;
    const id = session.nextNumber();
    const request = { $case: "allocate", allocate: { segment: id, length: bytes } } as const;
    const answer = await session.ask(request).catch((error: OfframpError) => {
      // Idle staging counts against the agent's limits.
      if (error.code !== "RESOURCE_EXHAUSTED" || !native.trimStaging()) throw error;
      return session.ask(request);
    });
    try {
      const { mapping, buffer } = await openMapping(session, expect("allocated", answer).allocated.token, bytes);
      const pages = system().view(mapping, 0, Math.max(bytes, 1));
      this.allocations.set(buffer, { id, mapping, pages, segment: checked(() => native.adopt(id, pages)) });
      return buffer;
    } catch (error) {
      session.tell({ $case: "free", free: { segment: id } });
      throw error;
    }
  }

  async free(buffer: ArrayBufferLike): Promise<void> {
    const allocation = this.allocations.get(buffer);
    if (!allocation) throw notOurs();
    const shared = this.isShared(buffer);
    if (!this.native.disown(allocation.segment)) throw inUse();
    this.allocations.delete(buffer);
    for (const view of [buffer as ArrayBuffer, allocation.pages]) system().detach(view);
    system().unmap(allocation.mapping);
    if (shared && !this.session.error) await this.session.ask({ $case: "free", free: { segment: allocation.id } });
  }

  isShared(buffer: ArrayBufferLike): boolean {
    const allocation = this.allocations.get(buffer);
    return allocation !== undefined && !this.native.whyFenced(allocation.segment);
  }

  retain(buffer: ArrayBufferLike): () => void {
    const segment = this.allocations.get(buffer)?.segment;
    if (segment) this.native.use(segment);
    return () => segment && this.native.release(segment, false);
  }

  bind(bytes: Uint8Array, read: boolean): Binding {
    const { native } = this;
    if (this.isShared(bytes.buffer)) {
      const { segment } = this.allocations.get(bytes.buffer)!;
      native.use(segment);
      return this.bindingOf(segment, bytes.byteOffset, bytes.length);
    }
    const staging = checked(() => native.stage(bytes.length));
    return this.bindingOf(staging, 0, bytes.length, (toStaging) => {
      if (read || !toStaging) native.copy(staging, bytes, toStaging);
    });
  }

  /** The pages stay for as long as the caller keeps an array over them. */
  close(): void {
    for (const { mapping } of this.allocations.values()) system().unmap(mapping);
  }

  private bindingOf(
    segment: NativeSegment,
    offset: number,
    length: number,
    copy?: (toStaging: boolean) => void,
  ): Binding {
    const { native } = this;
    const operand = rangeOf(native.numberOf(segment), offset, length);
    // Leaving the group releases the binding, even while a request still uses it.
    let held = true;
    const check = (): void => {
      const code = held && native.whyFenced(segment);
      if (code)
        throw fromFailure({
          code,
          message: "the buffer's memory was fenced off from the DPU when another call failed",
          ranks: [],
        });
    };
    return {
      operand: () => operand,
      upload: () => void (held && copy?.(true)),
      download: () => void (held && copy?.(false)),
      fence: (error) => void (held && native.fence(segment, toFailure(error).code)),
      check,
      release(failed) {
        if (held) native.release(segment, failed);
        held = false;
      },
    };
  }
}
