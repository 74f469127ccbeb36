// A node's calls to the CA's service.
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:tls";
import { ChannelCredentials, Client } from "@grpc/grpc-js";
import { denied } from "../../core/api/server/callers.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { CA_CHANNEL_OPTIONS, callOnce, parseAddress, targetOf } from "../../common/grpc/grpc.js";
import { EnrolmentService, type EnrollRequest, type EnrollResponse } from "../../common/agents/internal.js";
import { pinOf, type Token } from "./token.js";

/** This is long because the CA serves a whole rack's requests one at a time. */
export const CA_TIMEOUT_MS = 120_000;
const CONNECT_SECONDS = 20;

const REMEDY = "check offramp-ca.service and the firewall there, or make a token with another --address";

/**
 * Fetches the CA's certificate, and checks it against the token's pin. It sends nothing, as the server is not trusted
 * yet.
 */
export async function fetchCa({ address, pin }: Pick<Token, "address" | "pin">): Promise<X509Certificate> {
  const socket = connect({ ...parseAddress(address, "the CA"), rejectUnauthorized: false, ALPNProtocols: ["h2"] });
  socket.setTimeout(1000 * CONNECT_SECONDS, () => socket.destroy(new Error(`no answer in ${CONNECT_SECONDS} s`)));
  try {
    await once(socket, "secureConnect");
  } catch (cause) {
    const why = messageOf(cause) || (cause as NodeJS.ErrnoException).code;
    throw new OfframpError("UNAVAILABLE", `cannot reach the CA at ${address}: ${why}; ${REMEDY}`, { cause });
  }
  const raw = socket.getPeerCertificate(true).issuerCertificate?.raw as Buffer | undefined;
  socket.destroy();
  const ca = raw && new X509Certificate(raw);
  if (ca && pinOf(ca) === pin) return ca;
  throw denied(`the server at ${address} is not the CA that the token pins, and was sent nothing; check the token`);
}

export async function requestCertificates(
  address: string,
  cas: X509Certificate[],
  request: EnrollRequest,
): Promise<EnrollResponse> {
  const credentials = ChannelCredentials.createSsl(Buffer.from(cas.map(String).join("")));
  const client = new Client(targetOf(address), credentials, CA_CHANNEL_OPTIONS);
  const options = { peer: `the CA at ${address}`, timeoutMs: CA_TIMEOUT_MS };
  try {
    return await callOnce(client, EnrolmentService.enroll, request, options);
  } catch (cause) {
    if (!(cause instanceof OfframpError) || cause.code !== "UNAVAILABLE") throw cause;
    if (!/certificate|signature/i.test(cause.message))
      throw new OfframpError(cause.code, `${cause.message}; ${REMEDY}`);
    throw denied(`the server at ${address} cannot prove that it is the CA, and was sent nothing (${cause.message})`);
  }
}
