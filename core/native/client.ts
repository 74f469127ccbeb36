// libofframp, for the TypeScript client. The C++ is in client/, and clients/c/embedding.h says more.
import type { Call, CallResult, Collective, ErrorCode, Failure } from "../../common/api.js";
import { asOfframpError, fromFailure, type OfframpError } from "../../common/errors.js";
import { loadAddon } from "./addons.js";

/** A pointer: it must not be used once it has been disowned or, if it is staging, released. */
export type NativeSegment = { readonly __brand: "segment" };

/** `id` is the caller's. */
export type Collected = { readonly id: number } & (
  | { readonly error: Failure; readonly unfenced: boolean }
  | { readonly result: Omit<CallResult, "data"> }
  | { readonly response: Buffer; readonly descriptor?: number }
);

/** What these throw is for `errorOf`. */
export interface NativeClient {
  /** Readable when `progress` has work. It stays the client's. */
  descriptor(): number;
  /** How long `progress` may be put off otherwise. */
  idleMs(): number;
  /** Returns why the session is over, if it is. */
  progress(): Failure | undefined;
  /** The request that finished first. */
  collect(): Collected | undefined;
  /** The fence. What was pending must still be collected. */
  end(code: ErrorCode, message: string): void;

  nextNumber(): number;
  /** An encoded SessionRequest with no id. False if the session is over. */
  forward(id: number, request: Uint8Array): boolean;
  /** Keeps the arrays' memory until the call has been collected. If the library refuses it, it has taken its turn. */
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
  /** Both begin a use, which `release` ends. */
  use(adopted: NativeSegment): void;
  stage(bytes: number): NativeSegment;
  release(segment: NativeSegment, failed: boolean): void;
  copy(staging: NativeSegment, bytes: Uint8Array, toStaging: boolean): void;
  numberOf(segment: NativeSegment): number;
  /** Puts one that is in use out of a DPU's reach. */
  withdraw(segment: NativeSegment, why: ErrorCode): void;
  /** Unspecified unless it has been. */
  whyWithdrawn(segment: NativeSegment): ErrorCode;
  /** Returns whether any was idle. */
  trimStaging(): boolean;
}

interface Library {
  /** Does not wait for the agent. */
  Client: new (socket: string) => NativeClient;
  /** Without this, `start` must get only arrays that nobody can transfer. */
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
