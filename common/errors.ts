import { ErrorCode as WireCode, type Failure } from "../proto/gen/offramp/v1/common.js";

/** Why something failed. The same names in every client and in gRPC; see docs/users/errors.md. */
export type ErrorCode = Exclude<keyof typeof WireCode, "UNSPECIFIED">;

/** Every failure that Offramp reports. */
export class OfframpError extends Error {
  override readonly name = "OfframpError";
  readonly code: ErrorCode;
  /**
   * The ranks to blame, ascending; empty when none is. A failed shrink or split uses the old group's numbers.
   * Failure.ranks in proto/offramp/v1/common.proto says which ranks each code names.
   */
  readonly ranks: readonly number[];

  constructor(code: ErrorCode, message: string, options: { ranks?: Iterable<number>; cause?: unknown } = {}) {
    super(message, "cause" in options ? { cause: options.cause } : undefined);
    this.code = code;
    this.ranks = [...new Set(options.ranks)].sort((a, b) => a - b);
  }
}

/** A request that failed on every rank before it began. */
export class Refusal extends OfframpError {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Wraps any other exception as INTERNAL. */
export function asOfframpError(error: unknown): OfframpError {
  return error instanceof OfframpError ? error : new OfframpError("INTERNAL", messageOf(error), { cause: error });
}

export function toFailure(thrown: unknown): Failure {
  const { code, message, ranks } = asOfframpError(thrown);
  return { code: WireCode[code], message, ranks: [...ranks], ...(thrown instanceof Refusal && { refused: true }) };
}

export function fromFailure({ code, message, ranks }: Failure): OfframpError {
  // A newer agent may know codes that we do not.
  const name = code === WireCode.UNSPECIFIED ? undefined : (WireCode[code] as ErrorCode | undefined);
  return new OfframpError(name ?? "INTERNAL", message, { ranks });
}

/** "rank 3", or "ranks 1, 4-7". Long lists are cut: `OfframpError.ranks` has them whole. */
export function nameRanks(ranks: Iterable<number>): string {
  const sorted = [...new Set(ranks)].sort((a, b) => a - b);
  const runs: string[] = [];
  for (let first = 0, last = 0; first < sorted.length; first = ++last) {
    while (sorted[last + 1] === sorted[last]! + 1) last++;
    if (last - first >= 2) runs.push(`${sorted[first]}-${sorted[last]}`);
    else runs.push(...sorted.slice(first, last + 1).map(String));
  }
  const shown = runs.length > 16 ? [...runs.slice(0, 16), `... (${sorted.length} in all)`] : runs;
  return `${sorted.length === 1 ? "rank" : "ranks"} ${shown.join(", ")}`;
}

/** Translates an error's ranks to another group's numbering. The message must name them with `nameRanks`. */
export function renumber(error: OfframpError, numberOf: (rank: number) => number): OfframpError {
  if (error.ranks.length === 0) return error;
  const ranks = error.ranks.map(numberOf);
  return new OfframpError(error.code, error.message.replace(nameRanks(error.ranks), nameRanks(ranks)), { ranks });
}

export const invalid = (message: string): OfframpError => new OfframpError("INVALID_ARGUMENT", message);

/** `sent` is "more", or "only 12". Either the agent or the client may detect this error. */
export const wrongPutLength = (length: number, sent: string): OfframpError =>
  invalid(`the put's length is ${length} bytes, and ${sent} were sent; nothing has changed`);
