import { SessionRequest } from "../../../common/api.js";
import { OfframpError, messageOf } from "../../../common/errors.js";

/** Left to decode a request itself, grpc-js would report a malformed one as INTERNAL, and give no reason. */
export function decodeRequest<Request>(
  type: { decode(bytes: Uint8Array): Request },
  name: string,
  bytes: Uint8Array,
): Request {
  try {
    return type.decode(bytes);
  } catch (cause) {
    const reason = messageOf(cause);
    const fault = reason.includes("MAX_SAFE_INTEGER")
      ? "holds an id, count, length or timeout of 2^53 or more; keep every number below that"
      : `is not an offramp.v1.${name}: ${reason}`;
    throw new OfframpError("INVALID_ARGUMENT", `a request ${fault}`, { cause });
  }
}

/** What this throws ends the session: without the request's id there is nothing to answer. */
export const decodeSessionRequest = (bytes: Uint8Array): SessionRequest =>
  decodeRequest(SessionRequest, "SessionRequest", bytes);
