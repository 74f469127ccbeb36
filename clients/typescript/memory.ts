// How a caller's arrays reach the agent.
import type { CallResult, Operand } from "../../common/api.js";
import { OfframpError } from "../../common/errors.js";

/** How the agent reaches one buffer of a request. It lasts until the result is in the caller's array. */
export interface Binding {
  operand(): Operand;
  upload?(): void | Promise<void>;
  /** Called after a success, if the agent writes the buffer. */
  download?(result: CallResult): void | Promise<void>;
  /** Puts the caller's array out of reach of a writer that could not be stopped. */
  fence?(error: OfframpError): void;
  /** Throws if the buffer was fenced, because the result then went to the old pages. */
  check?(): void;
  release?(failed: boolean): void;
}

export interface Memory {
  allocate(bytes: number): Promise<ArrayBuffer>;
  free(buffer: ArrayBufferLike): Promise<void>;
  /** Whether the agent reaches that memory itself. */
  isShared(buffer: ArrayBufferLike): boolean;
  /** Makes `free` fail for this memory until the returned function is called. */
  retain(buffer: ArrayBufferLike): () => void;
  /**
   * Places the bytes in one of the agent's segments, unless they are empty. `read` is true if the agent needs their
   * contents.
   */
  bind(bytes: Uint8Array, read: boolean): Binding;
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
