// How a caller's arrays reach the agent.
import type { CallResult, Operand } from "../../proto/api.js";
import { OfframpError } from "../../proto/errors.js";
import { SMALL_BUFFER_BYTES } from "../../proto/limits.js";

/** One buffer of a call, from before the call is sent until its result is in the caller's array. */
export interface Carrier {
  operand(): Operand;
  /** Before each start. */
  upload?(): void | Promise<void>;
  /** After each success, if the agent writes the buffer. */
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
  /** `lasting`: for a plan, whose buffers must stay put. `read`: whether the agent needs the array's contents. */
  carry(bytes: Uint8Array, use: { lasting: boolean; read: boolean }): Carrier;
  close(): void;
}

export const fitsInline = (bytes: Uint8Array, lasting: boolean): boolean =>
  bytes.length === 0 || (!lasting && bytes.length <= SMALL_BUFFER_BYTES);

export function inlineCarrier(bytes: Uint8Array, read: boolean): Carrier {
  return {
    operand: () => ({ place: read ? { $case: "data", data: bytes } : { $case: "zeros", zeros: bytes.length } }),
    download: ({ data, offset }) => bytes.set(data, offset),
  };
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
