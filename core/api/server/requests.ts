import { SessionRequest } from "../../../common/api.js";
import { OfframpError, messageOf } from "../../../common/errors.js";

/** The agent decodes requests itself, because grpc-js reports a malformed one as INTERNAL and gives no reason. */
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

/** A failure here ends the session, because a request without an id cannot be answered. */
export const decodeSessionRequest = (bytes: Uint8Array): SessionRequest =>
  decodeRequest(SessionRequest, "SessionRequest", bytes);
