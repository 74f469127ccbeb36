// The public types of one-sided calls. docs/clients/one-sided.md is the manual. Offsets and lengths are in bytes.
import type { Side, TypedArray, TypedArrayConstructor, WaitOptions } from "../types.js";

export interface SegmentOptions {
  /** An array from `client.allocate`, or part of one, to serve as the segment. Pass this or `bytes`. */
  array?: TypedArray;
  /** The length of new, zeroed memory. With `name`, leave it out to open only a segment that exists. */
  bytes?: number;
  /** "dpu" puts it in the card's memory. Default: the program's own memory, or "dpu" with `name`. */
  side?: Side;
  /** Makes it one of the user's named segments in the DPU's pool, which outlasts the program. */
  name?: string;
}

/** Memory of this rank that others can be allowed to read and write, and its 65,536 notifications. */
export interface Segment extends AsyncDisposable {
  readonly id: number;
  readonly bytes: number;
  /** False for a named segment that was already in the pool. */
  readonly created: boolean;
  /**
   * The segment's own bytes. Throws unless they are in this program's memory. After the rank leaves the group, a view
   * stays valid until `client.free` or `client.close`, so it can be the `array` of a segment in a shrunk group.
   */
  view<Array extends TypedArray>(type: TypedArrayConstructor<Array>): Array;
  /** Names some of its bytes, as the local side of a transfer. Default: all from `offset` on. */
  slice(offset?: number, bytes?: number): SegmentSlice;
  /** Copies any typed array into the segment, wherever that is. */
  put(array: TypedArray, offset?: number): Promise<void>;
  /** Fills any typed array from the segment. */
  get(array: TypedArray, offset?: number): Promise<void>;
  /** Lets `rank` access the segment. That rank is not notified. */
  register(rank: number): Promise<void>;
  /** Resolves with the lowest notification in the range that is set, once one is, and leaves it set. */
  waitSome(options?: WaitSomeOptions): Promise<number>;
  /** Clears a notification, and resolves with the value that it had: 0 if it was not set. */
  reset(id: number): Promise<number>;
  /** Resolves once all that has arrived in a named segment would survive a crash. */
  flush(): Promise<void>;
  /**
   * Resolves once nothing can touch its memory. Memory that was made for the segment is freed, and its views are
   * detached. A named segment stays in the pool.
   */
  delete(): Promise<void>;
}

export interface WaitSomeOptions extends WaitOptions {
  /** Default: 0. */
  first?: number;
  /** Default: 1 with `first`, else all. */
  count?: number;
}

export interface SegmentSlice {
  readonly segment: Segment;
  readonly offset: number;
  readonly bytes: number;
}

/** This rank's side of a transfer: an array from `client.allocate` or a segment's `view`, or a segment's `slice`. */
export type Local = TypedArray | SegmentSlice;

/** A place in a rank's segment. */
export interface Remote {
  rank: number;
  segment: number;
  /** Default: 0. */
  offset?: number;
}

/** An entry of a list: local bytes, and their place at the other rank. */
export interface Piece extends Omit<Remote, "rank"> {
  local: Local;
}

export interface Notification {
  /** Default: the segment that the data goes to. */
  segment?: number;
  id: number;
  /** From 1 to 2³² - 1. Default: 1. */
  value?: number;
}

export interface TransferOptions {
  /** Set at the data's destination, once the data has arrived. */
  notify?: Notification;
}

/**
 * Transfers are under way when the method that posts them returns. It throws if the queue is full or an argument is
 * wrong, and then posts nothing. What goes wrong later is reported by `wait`.
 */
export interface Queue {
  /** The entries in use: one for each piece and each notification that has been posted and not waited for. */
  readonly size: number;
  readonly capacity: number;
  write(local: Local, to: Remote, options?: TransferOptions): void;
  read(local: Local, from: Remote, options?: TransferOptions): void;
  writeList(rank: number, pieces: readonly Piece[], options?: TransferOptions): void;
  readList(rank: number, pieces: readonly Piece[], options?: TransferOptions): void;
  /** Set once every earlier write on this queue to that rank has arrived. */
  notify(rank: number, notification: Notification & { segment: number }): void;
  /** Waits for all that has been posted, and rejects with its first failure. After TIMED_OUT, call it again. */
  wait(options?: WaitOptions): Promise<void>;
  /** Cancels every posted transfer, even part-way through, and discards their failures. */
  purge(): Promise<void>;
}

export interface PassiveMessage {
  readonly from: number;
  readonly bytes: number;
}

export type Health = "healthy" | "left" | "lost";
