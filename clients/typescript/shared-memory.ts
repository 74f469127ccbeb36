// On the agent's machine: allocated arrays are passed by reference, and any other is copied through a scratch segment.
import { system } from "../../core/native/system.js";
import { OfframpError, messageOf } from "../../proto/errors.js";
import { formatBytes } from "../../proto/units.js";
import { fitsInline, inUse, inlineCarrier, notOurs, rangeOf, type Carrier, type Memory } from "./memory.js";
import { expect, type Session } from "./session.js";

/** Scratch segments are kept for the next call, as faulting in new pages costs more than the copy. */
const IDLE_SCRATCH = { count: 8, bytes: 2 ** 30, ms: 10_000 };

interface Mapped {
  readonly mapping: number;
  readonly buffer: ArrayBuffer;
}

function map(fd: number, bytes: number): Mapped {
  try {
    const mapping = system().mapShared(fd, Math.max(bytes, 1));
    return { mapping, buffer: system().view(mapping, 0, bytes) };
  } catch (cause) {
    throw exhausted(bytes, cause);
  }
}

/** Maps the memory that the agent gave that token for. */
export async function openMapping(session: Session, token: Uint8Array, bytes: number): Promise<Mapped> {
  let fd: number | undefined;
  try {
    await session.ask({ $case: "open", open: { token } }, { received: (descriptor) => (fd = descriptor) });
    if (fd === undefined) throw exhausted(bytes, "this process has too many open files");
    return map(fd, bytes);
  } finally {
    if (fd !== undefined) system().close(fd);
  }
}

class Segment {
  readonly buffer: ArrayBuffer;
  /** Calls and plans. */
  users = 0;
  /** Why it is no longer shared, if it is not. */
  fenced: OfframpError | undefined;
  private readonly mapping: number;

  constructor(
    readonly id: number,
    { mapping, buffer }: Mapped,
  ) {
    this.mapping = mapping;
    this.buffer = buffer;
  }

  fence(error: OfframpError): void {
    if (!this.fenced) system().privatize(this.mapping);
    this.fenced ??= error;
  }

  /** Without `detach`, the pages stay for as long as the caller keeps an array over them. */
  unmap(detach: boolean): void {
    if (detach) system().detach(this.buffer);
    system().unmap(this.mapping);
  }
}

const exhausted = (bytes: number, cause: unknown): OfframpError =>
  new OfframpError("RESOURCE_EXHAUSTED", `cannot map ${formatBytes(bytes)}: ${messageOf(cause)}`, { cause });

export class SharedMemory implements Memory {
  private readonly segments = new Map<ArrayBufferLike, Segment>();
  /** Least recently used first. */
  private readonly idle: Segment[] = [];
  private readonly expiry = setTimeout(() => this.trim(0), IDLE_SCRATCH.ms).unref();

  constructor(private readonly session: Session) {}

  async allocate(bytes: number): Promise<ArrayBuffer> {
    const { session } = this;
    const id = session.nextNumber();
    const request = { $case: "allocate", allocate: { segment: id, length: bytes } } as const;
    const answer = await session.ask(request).catch((error: OfframpError) => {
      if (!this.makeRoom(error)) throw error;
      return session.ask(request);
    });
    const { token } = expect("allocated", answer).allocated;
    try {
      const segment = new Segment(id, await openMapping(session, token, bytes));
      this.segments.set(segment.buffer, segment);
      return segment.buffer;
    } catch (error) {
      this.giveBack(id);
      throw error;
    }
  }

  async free(buffer: ArrayBufferLike): Promise<void> {
    const segment = this.segments.get(buffer);
    if (!segment) throw notOurs();
    if (segment.users > 0) throw inUse();
    this.segments.delete(buffer);
    segment.unmap(true);
    if (!segment.fenced && !this.session.error)
      await this.session.ask({ $case: "free", free: { segment: segment.id } });
  }

  isShared(buffer: ArrayBufferLike): boolean {
    const segment = this.segments.get(buffer);
    return segment !== undefined && !segment.fenced;
  }

  carry(bytes: Uint8Array, { lasting, read }: { lasting: boolean; read: boolean }): Carrier {
    const segment = this.segments.get(bytes.buffer);
    if (segment && !segment.fenced) return this.byReference(segment, bytes);
    return fitsInline(bytes, lasting) ? inlineCarrier(bytes, read) : this.byCopy(bytes, read);
  }

  close(): void {
    clearTimeout(this.expiry);
    this.trim(0);
    for (const segment of this.segments.values()) segment.unmap(false);
  }

  private byReference(segment: Segment, { byteOffset, length }: Uint8Array): Carrier {
    segment.users++;
    return {
      operand: () => rangeOf(segment.id, byteOffset, length),
      fence: (error) => segment.fence(error),
      check: () => checkShared(segment.fenced),
      release: () => --segment.users === 0 && segment.fenced && this.giveBack(segment.id),
    };
  }

  private byCopy(bytes: Uint8Array, read: boolean): Carrier {
    const scratch = this.takeScratch(bytes.length);
    const copy = new Uint8Array(scratch.buffer, 0, bytes.length);
    return {
      operand: () => rangeOf(scratch.id, 0, bytes.length),
      upload: () => void (read && copy.set(bytes)),
      download: ({ offset, length }) => bytes.set(copy.subarray(offset, offset + length), offset),
      // The caller's array was never in reach.
      fence: (error) => (scratch.fenced = error),
      check: () => checkShared(scratch.fenced),
      release: (failed) => {
        // After a failure, the agent may have refused the segment itself, and the idle ones may be why.
        if (failed) this.trim(0);
        if (failed || scratch.fenced || this.session.error) return this.discard(scratch);
        this.idle.push(scratch);
        this.trim(IDLE_SCRATCH.count);
        this.expiry.refresh();
      },
    };
  }

  /** The client makes these itself, so that the call need not wait for the agent's answer. */
  private takeScratch(bytes: number): Segment {
    const fitting = this.idle.findLastIndex(
      ({ buffer }) => buffer.byteLength >= bytes && buffer.byteLength <= 2 * bytes,
    );
    if (fitting >= 0) return this.idle.splice(fitting, 1)[0]!;
    let fd: number | undefined;
    try {
      fd = system().createMemfd(bytes);
      const scratch = new Segment(this.session.nextNumber(), map(fd, bytes));
      this.session.tell({ $case: "share", share: { segment: scratch.id } }, fd);
      return scratch;
    } catch (cause) {
      throw cause instanceof OfframpError ? cause : exhausted(bytes, cause);
    } finally {
      if (fd !== undefined) system().close(fd);
    }
  }

  /** Idle scratch segments count against the agent's limits. Returns whether trying again may help. */
  private makeRoom({ code }: OfframpError): boolean {
    if (code !== "RESOURCE_EXHAUSTED" || this.idle.length === 0) return false;
    this.trim(0);
    return true;
  }

  private trim(count: number): void {
    const held = (): number => this.idle.reduce((total, { buffer }) => total + buffer.byteLength, 0);
    while (this.idle.length > count || held() > IDLE_SCRATCH.bytes) this.discard(this.idle.shift()!);
  }

  private discard(scratch: Segment): void {
    scratch.unmap(true);
    this.giveBack(scratch.id);
  }

  private giveBack(segment: number): void {
    this.session.tell({ $case: "free", free: { segment } });
  }
}

function checkShared(fenced: OfframpError | undefined): void {
  if (!fenced) return;
  throw new OfframpError(fenced.code, `the buffer's memory was withdrawn when another call failed: ${fenced.message}`, {
    cause: fenced,
  });
}
