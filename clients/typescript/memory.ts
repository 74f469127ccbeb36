// How a caller's arrays reach the agent.
import type { CallResult, Operand } from "../../common/api.js";
import { OfframpError } from "../../common/errors.js";

/** One buffer of a request, from before that is sent until its result is in the caller's array. */
export interface Carrier {
  operand(): Operand;
  upload?(): void | Promise<void>;
  /** After a success, if the agent writes the buffer. */
  download?(result: CallResult): void | Promise<void>;
  /** Puts the caller's array out of reach of a writer that could not be stopped. */
  fence?(error: OfframpError): void;
  /** Throws if the buffer was fenced: results have been going elsewhere. */
  check?(): void;
  release?(failed: boolean): void;
}

export interface Memory {
  allocate(bytes: number): Promise<ArrayBuffer>;
  free(buffer: ArrayBufferLike): Promise<void>;
  /** Whether the agent reaches that memory itself. */
  isShared(buffer: ArrayBufferLike): boolean;
  /** Keeps `free` from that memory, until what it returns is called. */
  retain(buffer: ArrayBufferLike): () => void;
  /** In a segment of the agent's, unless it is empty. `read`: whether the agent needs the array's contents. */
  carry(bytes: Uint8Array, read: boolean): Carrier;
  close(): void;
}

export const rangeOf = (segment: number, offset: number, length: number): Operand => ({
  place: { $case: "range", range: { segment, offset, length } },
});

export const notOurs = (): OfframpError =>
  new OfframpError("INVALID_ARGUMENT", "the array did not come from this client's allocate, or was already freed");

export const inUse = (): OfframpError =>
  new OfframpError(
    "FAILED_PRECONDITION",
    "a pending call or a plan uses the array, or a segment does; wait for it, free the plan or delete the segment first",
  );
