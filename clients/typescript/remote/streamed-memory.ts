// Memory for a client on another machine. Large arrays are streamed through a segment at the agent, a few pieces at a
// time.
import { SMALL_BUFFER_BYTES } from "../../../common/limits.js";
import { inUse, notOurs, rangeOf, type Binding, type Memory } from "../memory.js";
import { expect, type Session } from "../session.js";

const PIECE_BYTES = 2 ** 20;
const PIECES_IN_FLIGHT = 4;

async function inPieces(
  start: number,
  length: number,
  move: (offset: number, length: number) => Promise<unknown>,
): Promise<void> {
  const end = start + length;
  let next = start;
  const worker = async (): Promise<void> => {
    while (next < end) {
      const offset = next;
      next += PIECE_BYTES;
      await move(offset, Math.min(PIECE_BYTES, end - offset));
    }
  };
  const outcomes = await Promise.allSettled(Array.from({ length: PIECES_IN_FLIGHT }, worker));
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}

function inline(bytes: Uint8Array, read: boolean): Binding {
  return {
    operand: () => ({ place: read ? { $case: "data", data: bytes } : { $case: "zeros", zeros: bytes.length } }),
    download: ({ data, offset }) => bytes.set(data, offset),
  };
}

export class StreamedMemory implements Memory {
  private readonly allocated = new WeakMap<ArrayBufferLike, { users: number }>();

  constructor(private readonly session: Session) {}

  /** Nothing can be shared across machines, so these are ordinary arrays that keep the rules of shared ones. */
  allocate(bytes: number): Promise<ArrayBuffer> {
    if (this.session.error) return Promise.reject(this.session.error);
    const buffer = new ArrayBuffer(bytes);
    this.allocated.set(buffer, { users: 0 });
    return Promise.resolve(buffer);
  }

  free(buffer: ArrayBufferLike): Promise<void> {
    const entry = this.allocated.get(buffer);
    if (!entry || entry.users > 0) return Promise.reject(entry ? inUse() : notOurs());
    this.allocated.delete(buffer);
    // Transferring is the one way to detach a buffer in Node 20.
    structuredClone(buffer, { transfer: [buffer as ArrayBuffer] });
    return Promise.resolve();
  }

  isShared(): boolean {
    return false;
  }

  retain(buffer: ArrayBufferLike): () => void {
    const entry = this.allocated.get(buffer);
    if (entry) entry.users++;
    return () => entry && entry.users--;
  }

  bind(bytes: Uint8Array, read: boolean): Binding {
    return this.retaining(bytes, bytes.length === 0 ? inline(bytes, read) : this.byStream(bytes, read));
  }

  /** A call's small buffers travel inside its messages. */
  bindForCall(bytes: Uint8Array, read: boolean): Binding {
    return bytes.length <= SMALL_BUFFER_BYTES ? this.retaining(bytes, inline(bytes, read)) : this.bind(bytes, read);
  }

  close(): void {}

  private retaining(bytes: Uint8Array, binding: Binding): Binding {
    const dropReference = this.retain(bytes.buffer);
    const release = (failed: boolean): void => {
      dropReference();
      binding.release?.(failed);
    };
    return { ...binding, release };
  }

  private byStream(bytes: Uint8Array, read: boolean): Binding {
    const { session } = this;
    const segment = session.nextNumber();
    let allocated = false;
    const write = (offset: number, length: number): Promise<unknown> =>
      session.ask({ $case: "write", write: { segment, offset, data: bytes.subarray(offset, offset + length) } });
    const readBack = async (offset: number, length: number): Promise<void> =>
      bytes.set(
        expect("data", await session.ask({ $case: "read", read: { range: { segment, offset, length } } })).data,
        offset,
      );
    return {
      operand: () => rangeOf(segment, 0, bytes.length),
      async upload() {
        await session.ask({ $case: "allocate", allocate: { segment, length: bytes.length } });
        allocated = true;
        if (read) await inPieces(0, bytes.length, write);
      },
      download: ({ offset, length }) => inPieces(offset, length, readBack),
      release: () => allocated && session.tell({ $case: "free", free: { segment } }),
    };
  }
}
