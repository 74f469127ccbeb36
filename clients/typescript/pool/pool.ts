// Whole named segments, copied to and from the DPU's pool. docs/clients/pool.md is the manual.
import { constants } from "node:buffer";
import { invalid } from "../../../common/errors.js";
import type { SegmentKey } from "../../../common/api.js";
import { DEFAULT_TIMEOUT_MS, POOL_CHUNK_BYTES } from "../../../common/limits.js";
import { bytesOf, checkOptions, show, text, timeoutOf } from "../arguments.js";
import { getSegment, listPools, putSegment, removeSegment, type Sink, type CallSettings } from "./calls.js";
import { getShared, putShared } from "./shared-copy.js";
import type { Session } from "../session.js";
import type { Route } from "../route.js";
import type { TypedArray, WaitOptions } from "../types.js";

export interface PoolOptions extends WaitOptions {
  /** A DPU's name or id, on a host with several. Default: the one that holds the segment, or else the first by name. */
  dpu?: string;
}

export interface CopyOptions extends PoolOptions {
  /** Told how many of the segment's bytes have been copied. */
  onProgress?: (bytes: number, length: number) => void;
}

export interface GetOptions extends CopyOptions {
  /** Filled in place of a new array. It must be as long as the segment. */
  into?: TypedArray;
}

export interface NamedSegment {
  readonly name: string;
  readonly user: string;
  readonly dpu: string;
  /** In bytes. */
  readonly length: number;
  /** When it was made or last put, by the DPU's clock. */
  readonly createdMs: number;
  /** The ranks that have it open, and the gets under way. */
  readonly connections: number;
}

export interface PoolStatus {
  readonly dpu: string;
  readonly path: string;
  readonly persistent: boolean;
  /** "disk", "tmpfs" or "hugetlbfs". Only a disk outlives a reboot. */
  readonly medium: string;
  readonly usedBytes: number;
  readonly freeBytes: number;
  /** This count and `connections` cover all users. */
  readonly segments: number;
  readonly connections: number;
  /** Why it cannot be used; empty if it can. */
  readonly error: string;
  /** Why a pool that can be used is at risk; empty if it is not. */
  readonly warning: string;
  /** The most that one user may hold. */
  readonly shareBytes: number;
  /** This user's usage, if any. Root sees every user's. */
  readonly usage: readonly { readonly user: string; readonly usedBytes: number }[];
}

export interface PoolListing {
  readonly pools: readonly PoolStatus[];
  readonly segments: readonly NamedSegment[];
}

const OPTIONS = new Set<keyof PoolOptions>(["dpu", "timeoutMs", "signal"]);
const COPY_OPTIONS = new Set<keyof CopyOptions>([...OPTIONS, "onProgress"]);
const GET_OPTIONS = new Set<keyof GetOptions>([...COPY_OPTIONS, "into"]);

function* chunksOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += POOL_CHUNK_BYTES) yield bytes.subarray(at, at + POOL_CHUNK_BYTES);
}

const keyOf = (name: string, { dpu = "" }: PoolOptions): SegmentKey => ({
  name: text("name", name),
  user: "",
  dpu: text("dpu", dpu),
});

export class Pool {
  readonly #route: Route;
  readonly #session: Session;
  /** On the agent's machine. */
  readonly #local: boolean;

  /** @internal */
  constructor(route: Route, session: Session, local: boolean) {
    this.#local = local;
    this.#route = route;
    this.#session = session;
  }

  /** The pools, and this user's segments in them. Root sees every user's. */
  async list(options: PoolOptions = {}): Promise<PoolListing> {
    return listPools(this.#settings(options, OPTIONS), text("dpu", options.dpu ?? ""));
  }

  /** Makes a segment, or replaces it whole or not at all. Resolves once it is flushed; leave the array alone until then. */
  async put(name: string, array: TypedArray, options: CopyOptions = {}): Promise<NamedSegment> {
    const settings = this.#settings(options, COPY_OPTIONS);
    const bytes = bytesOf("the array", array);
    const segment = { key: keyOf(name, options), length: bytes.length };
    return this.#local
      ? putShared(settings, this.#session, segment, [bytes])
      : putSegment(settings, segment, chunksOf(bytes));
  }

  /** Resolves with the segment's bytes: a view of `into`, or a new array with a buffer of its own. */
  async get(name: string, options: GetOptions = {}): Promise<Uint8Array> {
    const settings = this.#settings(options, GET_OPTIONS);
    let bytes = options.into === undefined ? undefined : bytesOf("into", options.into);
    const key = keyOf(name, options);
    const begin = ({ length }: NamedSegment): Sink => {
      const has = `the segment ${show(name)} has ${length} bytes`;
      if (length > constants.MAX_LENGTH) throw invalid(`${has}, too many for an array; use \`offramp segments get\``);
      const into = (bytes ??= new Uint8Array(length));
      if (into.length !== length) throw invalid(`${has}, and into has ${into.length}; make them equal`);
      return (chunk, offset) => into.set(chunk, offset);
    };
    await (this.#local ? getShared(settings, this.#session, key, begin) : getSegment(settings, key, begin));
    return bytes!;
  }

  async remove(name: string, options: PoolOptions = {}): Promise<NamedSegment> {
    return removeSegment(this.#settings(options, OPTIONS), keyOf(name, options));
  }

  #settings(options: CopyOptions, known: ReadonlySet<string>): CallSettings {
    checkOptions(options, known);
    if (this.#session.error) throw this.#session.error;
    const { peer, dial } = this.#route;
    return {
      peer,
      dial,
      silenceSeconds: this.#session.silenceSeconds,
      timeoutMs: timeoutOf(options) || DEFAULT_TIMEOUT_MS,
      signal: options.signal,
      progress: options.onProgress,
    };
  }
}
