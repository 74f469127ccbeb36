// One session's segments.
import { randomBytes } from "node:crypto";
import { dirname } from "node:path";
import type { Range, Write } from "../../common/api.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { MAX_INLINE_BYTES } from "../../common/limits.js";
import { formatBytes } from "../../common/units.js";
import { Region } from "../memory/region.js";
import { SharedFile } from "../memory/shared-file.js";
import { system } from "../native/system.js";
import { checkAvailable, type Accounts } from "./accounts.js";
import { Segment } from "./segment.js";

/**
 * A client may send a call without waiting for its Share. If the Share was refused, the call reports the same error.
 */
const REMEMBERED_REFUSALS = 64;

/** The tokens that no Open has used yet, in hex. */
export type Tokens = Map<string, { user: string; region: Region }>;

export const newToken = (): Buffer => randomBytes(16);

export class Segments {
  private readonly segments = new Map<number, { segment: Segment; ready: boolean; token?: string }>();
  private readonly refusals = new Map<number, OfframpError>();

  constructor(
    private readonly user: string,
    private readonly accounts: Accounts,
    private readonly tokens: Tokens,
  ) {}

  /** If `uid` is given, the segment is a file that this user can open. */
  async allocate(id: number, length: number, uid?: number): Promise<{ token: Uint8Array; path: string }> {
    this.checkUnused(id);
    const segment = this.create(length, uid);
    const entry = { segment, ready: false, token: newToken().toString("hex") };
    this.segments.set(id, entry);
    const { region } = segment;
    try {
      await reserve(segment);
    } catch (error) {
      this.remove(id);
      throw error;
    }
    entry.ready = true;
    if (!region.released) this.tokens.set(entry.token, { user: this.user, region });
    return { token: Buffer.from(entry.token, "hex"), path: segment.file?.path ?? "" };
  }

  /** Creates a segment without an id. The caller must release it. */
  create(length: number, uid?: number): Segment {
    const refund = this.charge(length);
    try {
      checkAvailable(length);
      const file = uid === undefined ? undefined : new SharedFile(length, uid);
      return new Segment(file?.region ?? Region.createShared(length), refund, file);
    } catch (cause) {
      refund();
      throw exhausted(length, cause);
    }
  }

  /** Like `create`, but allocates the pages now. */
  async createReserved(length: number): Promise<Segment> {
    const segment = this.create(length);
    try {
      await reserve(segment);
      return segment;
    } catch (error) {
      segment.release();
      throw error;
    }
  }

  /** Takes ownership of `fd`. */
  share(id: number, fd: number | undefined): void {
    let region: Region | undefined;
    try {
      if (fd === undefined) throw new Error("no descriptor came with it, and only the lane can carry one");
      region = Region.adopt(fd);
      this.checkUnused(id);
      this.segments.set(id, { segment: new Segment(region, this.charge(region.length)), ready: true });
    } catch (cause) {
      region?.release();
      const error =
        cause instanceof OfframpError
          ? cause
          : new OfframpError("INVALID_ARGUMENT", `cannot share segment ${id}: ${messageOf(cause)}`);
      this.refusals.set(id, error);
      if (this.refusals.size > REMEMBERED_REFUSALS) this.refusals.delete(this.refusals.keys().next().value!);
      throw error;
    }
  }

  /**
   * Returns the segment's descriptor, which the caller must not close. The token may come from any session of the user.
   */
  open(token: Uint8Array): number {
    const key = Buffer.from(token).toString("hex");
    const grant = this.tokens.get(key);
    if (grant?.user !== this.user) {
      throw new OfframpError("PERMISSION_DENIED", "the token is spent, or its segment is gone or another user's");
    }
    this.tokens.delete(key);
    return grant.region.fd;
  }

  peek(id: number): Segment | undefined {
    const entry = this.segments.get(id);
    return entry?.ready ? entry.segment : undefined;
  }

  resolve({ segment: id, offset, length }: Range): Segment {
    const segment = this.find(id);
    segment.file?.check();
    if (segment.region.contains(offset, length)) return segment;
    const message = `bytes ${offset} to ${offset + length} are outside segment ${id}, which has ${segment.region.length}`;
    throw new OfframpError("INVALID_ARGUMENT", message);
  }

  write({ segment: id, offset, data }: Write): void {
    const { length } = data;
    checkInline(length);
    const segment = this.resolve({ segment: id, offset, length });
    segment.checkFree({ offset, length, writes: true });
    segment.region.view(offset, length).set(data);
  }

  /** Returns a view of the segment, without copying. */
  read(range: Range): Uint8Array {
    const { offset, length } = range;
    checkInline(length);
    const segment = this.resolve(range);
    segment.checkFree({ offset, length, writes: false });
    return segment.region.view(offset, length);
  }

  free(id: number): void {
    const { uses, plans, grants } = this.find(id);
    if (grants > 0) {
      const remedy = "drop the one-sided segment over it, or wait for the transfer, first";
      throw new OfframpError("FAILED_PRECONDITION", `cannot free the segment: one-sided calls use it; ${remedy}`);
    }
    if (uses.size > 0 || plans > 0) {
      const remedy =
        plans > 0 ? "a plan uses it; free the plan first" : "a pending call uses it; wait for the call first";
      throw new OfframpError("FAILED_PRECONDITION", `cannot free the segment: ${remedy}`);
    }
    this.remove(id);
  }

  close(): void {
    for (const id of this.segments.keys()) this.remove(id);
  }

  private find(id: number): Segment {
    const entry = this.segments.get(id);
    if (entry?.ready) return entry.segment;
    throw this.refusals.get(id) ?? new OfframpError("NOT_FOUND", `this session has no segment ${id}`);
  }

  private checkUnused(id: number): void {
    if (this.segments.has(id)) throw new OfframpError("INVALID_ARGUMENT", `this session already has a segment ${id}`);
    this.refusals.delete(id);
  }

  private charge(length: number): () => void {
    const refundMemory = this.accounts.charge(this.user, "memory_bytes", length);
    try {
      const refundSegment = this.accounts.charge(this.user, "segments");
      return () => [refundMemory, refundSegment].forEach((refund) => refund());
    } catch (error) {
      refundMemory();
      throw error;
    }
  }

  private remove(id: number): void {
    const entry = this.segments.get(id);
    this.segments.delete(id);
    if (entry?.token) this.tokens.delete(entry.token);
    entry?.segment.release();
  }
}

export function checkLocal(uid: number | undefined): number {
  if (uid !== undefined) return uid;
  const message = "only a caller on the agent's Unix socket can share memory with it; stream the data instead";
  throw new OfframpError("FAILED_PRECONDITION", message);
}

export function checkInline(length: number): void {
  if (length <= MAX_INLINE_BYTES) return;
  const message = `one message may carry ${formatBytes(MAX_INLINE_BYTES)} inline, not ${formatBytes(length)}`;
  throw new OfframpError("RESOURCE_EXHAUSTED", `${message}; allocate a segment, and Write and Read it in pieces`);
}

async function reserve({ region, file }: Segment): Promise<void> {
  region.hold();
  try {
    if (region.length > 0) await system().reserve(region.fd, region.length);
  } catch (cause) {
    throw exhausted(region.length, cause, file && dirname(file.path));
  } finally {
    region.drop();
  }
}

function exhausted(length: number, cause: unknown, folder?: string): OfframpError {
  if (cause instanceof OfframpError) return cause;
  const remedy = folder ? `make room in ${folder}` : "free some memory, or raise the agent's own limits";
  const message = `cannot allocate ${formatBytes(length)}: ${messageOf(cause)}; ${remedy}`;
  return new OfframpError("RESOURCE_EXHAUSTED", message, { cause });
}
