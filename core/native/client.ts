// Types for the libofframp addon, which the TypeScript client uses. The C++ is in client/, and wraps
// clients/c/embedding.h.
import type { Call, CallResult, Collective, ErrorCode, Failure } from "../../common/api.js";
import { asOfframpError, fromFailure, type OfframpError } from "../../common/errors.js";
import { loadAddon } from "./addons.js";

/** A raw pointer. Do not use it after `disown`, or after `release` if it is staging. */
export type NativeSegment = { readonly __brand: "segment" };

/** A finished request, under the id that the caller gave it. */
export type Collected = { readonly id: number } & (
  | { readonly error: Failure; readonly unfenced: boolean }
  | { readonly result: Omit<CallResult, "data"> }
  | { readonly response: Buffer; readonly descriptor?: number }
);

/** Wrap a method that can throw in `checked`. */
export interface NativeClient {
  /** Readable when `progress` has work. Do not close it. */
  descriptor(): number;
  /** How long `progress` may be put off otherwise. */
  idleMs(): number;
  /** Returns why the session is over, if it is. */
  progress(): Failure | undefined;
  /** Takes the oldest finished request. */
  collect(): Collected | undefined;
  /** Fences the DPU and ends the session. Pending requests fail, and must still be collected. */
  end(code: ErrorCode, message: string): void;

  nextNumber(): number;
  /** An encoded SessionRequest with no id. False if the session is over. */
  forward(id: number, request: Uint8Array): boolean;
  /**
   * Holds the arrays' memory until the call has been collected. If it throws, the library has already sent the refusal.
   */
  start(
    id: number,
    group: number,
    call: Omit<Call, "group" | "sequence">,
    elementBytes: number,
    buffer: Uint8Array | undefined,
    into: Uint8Array | undefined,
  ): void;
  refuse(group: number, collective: Collective, code: ErrorCode, message: string): void;
  cancel(id: number): void;
  whyNotDirect(group: number): string | undefined;

  /** `pages` must not be empty, and must stay mapped until it has been disowned. */
  adopt(segment: number, pages: ArrayBuffer): NativeSegment;
  /** False while it is in use. */
  disown(adopted: NativeSegment): boolean;
  /** Both take a reference, which `release` drops. */
  use(adopted: NativeSegment): void;
  stage(bytes: number): NativeSegment;
  release(segment: NativeSegment, failed: boolean): void;
  copy(staging: NativeSegment, bytes: Uint8Array, toStaging: boolean): void;
  numberOf(segment: NativeSegment): number;
  /** Puts a segment that is in use out of a DPU's reach. */
  fence(segment: NativeSegment, why: ErrorCode): void;
  /** Returns UNSPECIFIED if the segment has not been fenced. */
  whyFenced(segment: NativeSegment): ErrorCode;
  /** Frees idle staging, and returns whether there was any. */
  trimStaging(): boolean;
}

interface Library {
  /** Does not wait for the agent. */
  Client: new (socket: string) => NativeClient;
  /** Whether `start` can hold an array's memory. If not, pass it only arrays that nobody can transfer. */
  readonly keepsMemory: boolean;

  /** Each takes NAME=VALUE entries. The first two give nothing if no launcher has set them. */
  readRank(environment: string[]): number | undefined;
  readSize(environment: string[]): number | undefined;
  readJob(environment: string[], rendezvous: string): string;
  readRendezvous(environment: string[]): string;
}

let loaded: Library | undefined;

export const library = (): Library => (loaded ??= loadAddon<Library>("client"));

function errorOf(thrown: unknown): OfframpError {
  const { failure } = thrown as { failure?: Failure };
  return failure ? fromFailure(failure) : asOfframpError(thrown);
}

/** Throws the library's failures as ours. */
export function checked<Value>(work: () => Value): Value {
  try {
    return work();
  } catch (thrown) {
    throw errorOf(thrown);
  }
}
