// How a job ends, and the exit status of each way.
import type { JobEnd } from "../../common/api.js";
import { OfframpError, asOfframpError, toFailure, type ErrorCode } from "../../common/errors.js";

/** The values follow timeout(1) and the shells. */
export const STATUS = { failure: 1, timedOut: 124, unusableProgram: 126, missingProgram: 127, killed: 137 };

export const endWith = (status: number, code: ErrorCode, message: string, ranks: Iterable<number> = []): JobEnd => ({
  status,
  failure: toFailure(new OfframpError(code, message, { ranks })),
});

/** `where` is put before the error's message. */
export function endBy(thrown: unknown, ranks: Iterable<number>, where = ""): JobEnd {
  const { code, message } = asOfframpError(thrown);
  return endWith(STATUS.failure, code, where ? `${where}: ${message}` : message, ranks);
}
