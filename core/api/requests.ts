import { SessionRequest } from "../../proto/api.js";
import { OfframpError, messageOf } from "../../proto/errors.js";

/** What this throws ends the session: without the request's id there is nothing to answer. */
export function decodeRequest(bytes: Uint8Array): SessionRequest {
  try {
    return SessionRequest.decode(bytes);
  } catch (cause) {
    const reason = messageOf(cause);
    const fault = reason.includes("MAX_SAFE_INTEGER")
      ? "holds an id, count, length or timeout of 2^53 or more; keep every number below that"
      : `is not an offramp.v1.SessionRequest: ${reason}`;
    throw new OfframpError("INVALID_ARGUMENT", `a request ${fault}`, { cause });
  }
}
