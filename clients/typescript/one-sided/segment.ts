import type { CallResult, LocalExtent } from "../../../common/api.js";
import { OfframpError, invalid } from "../../../common/errors.js";
import { NOTIFICATIONS } from "../../../common/limits.js";
import { checkWithin } from "../../../common/calls/one-sided.js";
import { bytesOf } from "../arguments.js";
import type { TypedArray, TypedArrayConstructor } from "../types.js";
import { WAIT_OPTIONS, byteCount, uint32, waitOf } from "./arguments.js";
import { inMemory, type Channel, type Region, type Op } from "./channel.js";
import type * as Api from "./types.js";

const WAIT_SOME_OPTIONS = new Set([...WAIT_OPTIONS, "first", "count"]);
/** An array that is not shared is copied through this much of the agent's memory at a time. */
const COPY_BYTES = 16 * 2 ** 20;

/** The memory behind a segment that is not on the DPU. */
export interface Backing {
  readonly region: Region;
  /** Unset on another machine than the agent's. */
  readonly bytes: Uint8Array | undefined;
  /** True if the memory was allocated for the segment, and is freed with it. */
  readonly owned: boolean;
}

export async function releaseBacking(channel: Channel, backing: Backing | undefined): Promise<void> {
  backing?.region.release();
  if (backing?.owned && backing.bytes) await channel.free(backing.bytes.buffer);
}

export class Segment implements Api.Segment {
  readonly #channel: Channel;
  readonly #backing: Backing | undefined;
  #deleting: Promise<void> | undefined;

  constructor(
    channel: Channel,
    readonly id: number,
    readonly bytes: number,
    readonly created: boolean,
    backing: Backing | undefined,
  ) {
    this.#channel = channel;
    this.#backing = backing;
  }

  /** Converts a `Local` to its message. The caller must release `region`. */
  static localOf(channel: Channel, local: Api.Local): { local: LocalExtent; region?: Region; segment?: number } {
    const slice = local as Partial<Api.SegmentSlice> | undefined;
    if (!(slice?.segment instanceof Segment)) {
      const region = channel.share("the local array", local);
      return { local: inMemory(region.extent), region };
    }
    if (slice.segment.#channel !== channel) throw invalid("the local segment is of another group");
    const { offset, bytes: length } = slice.segment.slice(slice.offset, slice.bytes);
    const { id: segment } = slice.segment;
    return { local: { place: { $case: "segment", segment: { segment, offset, length } } }, segment };
  }

  view<Array extends TypedArray>(type: TypedArrayConstructor<Array>): Array {
    this.#checkLive();
    const bytes = this.#backing?.bytes;
    if (!bytes) {
      throw new OfframpError(
        "FAILED_PRECONDITION",
        `segment ${this.id} is not in this program's memory; use get and put`,
      );
    }
    const width = type?.BYTES_PER_ELEMENT;
    if (!(width > 0)) throw invalid("pass the class of a typed array, such as Float32Array");
    if (bytes.byteOffset % width !== 0)
      throw invalid(`segment ${this.id} does not start at a multiple of ${width} bytes`);
    const View = type as unknown as new (buffer: ArrayBufferLike, offset: number, length: number) => Array;
    return new View(bytes.buffer, bytes.byteOffset, Math.floor(this.bytes / width));
  }

  slice(offset = 0, bytes?: number): Api.SegmentSlice {
    this.#checkLive();
    offset = byteCount("offset", offset);
    bytes = byteCount("bytes", bytes ?? Math.max(0, this.bytes - offset));
    checkWithin(offset, bytes, `segment ${this.id}`, this.bytes);
    return { segment: this, offset, bytes };
  }

  put(array: TypedArray, offset = 0): Promise<void> {
    return this.#copy(array, offset, false);
  }

  get(array: TypedArray, offset = 0): Promise<void> {
    return this.#copy(array, offset, true);
  }

  async register(rank: number): Promise<void> {
    await this.#ask({ $case: "registerSegment", registerSegment: { segment: this.id, rank: uint32("rank", rank) } });
  }

  async waitSome(options: Api.WaitSomeOptions = {}): Promise<number> {
    const timeoutMs = waitOf(options, WAIT_SOME_OPTIONS);
    const first = uint32("first", options.first ?? 0);
    const count = uint32("count", options.count ?? (options.first === undefined ? NOTIFICATIONS : 1));
    const waitSome = { segment: this.id, first, count, timeoutMs };
    return (await this.#ask({ $case: "waitSome", waitSome }, options.signal)).notification;
  }

  async reset(id: number): Promise<number> {
    const resetNotification = { segment: this.id, id: uint32("the notification's id", id) };
    return (await this.#ask({ $case: "resetNotification", resetNotification })).value;
  }

  async flush(): Promise<void> {
    await this.#ask({ $case: "flushSegment", flushSegment: { segment: this.id } });
  }

  delete(): Promise<void> {
    const dropped = (): Promise<void> => releaseBacking(this.#channel, this.#backing);
    const failed = (error: OfframpError): Promise<void> => {
      // The user's limit on calls can refuse a drop. Any other failure means that the segment has already gone with its
      // engine or its group.
      if (error.code !== "RESOURCE_EXHAUSTED") return dropped();
      this.#deleting = undefined;
      throw error;
    };
    return (this.#deleting ??= this.#ask({ $case: "dropSegment", dropSegment: { segment: this.id } }).then(
      dropped,
      failed,
    ));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.delete();
  }

  #checkLive(): void {
    if (this.#deleting) throw new OfframpError("NOT_FOUND", `segment ${this.id} has been deleted`);
  }

  async #ask(op: Op, signal?: AbortSignal): ReturnType<Channel["ask"]> {
    this.#checkLive();
    return await this.#channel.ask(op, signal);
  }

  async #copy(array: TypedArray, start: number, read: boolean): Promise<void> {
    const channel = this.#channel;
    const all = bytesOf("the array", array);
    const { offset } = this.slice(start, all.length);
    const step = channel.connection.memory.isShared(all.buffer) ? all.length : COPY_BYTES;
    channel.calls.checkMember();
    for (let at = 0; at < all.length; at += step) {
      const bytes = all.subarray(at, at + step);
      const region = channel.expose(bytes, !read);
      let failed = true;
      try {
        const uploading = region.binding.upload?.();
        if (uploading) await uploading;
        const pieces = [{ local: inMemory(region.extent), segment: this.id, offset: offset + at }];
        await this.#ask({ $case: "transfer", transfer: { rank: channel.rank, read, pieces } });
        region.binding.check?.();
        if (read) await region.binding.download?.({ offset: 0, length: bytes.length } as CallResult);
        failed = false;
      } finally {
        region.release(failed);
      }
    }
  }
}
