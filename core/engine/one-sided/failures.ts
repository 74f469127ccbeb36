import { ErrorCode, type Failure } from "../../../common/api.js";
import { OfframpError, nameRanks, toFailure } from "../../../common/errors.js";

/** Converts an OfframpError to a Failure. Any other exception is a bug, and is rethrown to end the group. */
export function failureOf(thrown: unknown): Failure {
  if (thrown instanceof OfframpError) return toFailure(thrown);
  throw thrown;
}

export const left = (ranks: number[]): Failure => ({
  code: ErrorCode.PEER_LOST,
  message: `${nameRanks(ranks)} left the group`,
  ranks,
});
