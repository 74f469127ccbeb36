// A join token, as operators see it: ID.SECRET.PIN@HOST:PORT. The pin is the SHA-256 of the CA's certificate.
import { createHash, type X509Certificate } from "node:crypto";
import { invalid } from "../../common/errors.js";
import { formatAddress, parseAddress } from "../../common/grpc/grpc.js";

export interface Token {
  readonly id: string;
  readonly secret: string;
  readonly pin: string;
  /** HOST:PORT of the CA's service. */
  readonly address: string;
}

export const sha256 = (data: string | Buffer): string => createHash("sha256").update(data).digest("hex");

export const pinOf = (ca: X509Certificate): string => sha256(ca.raw);

export const formatToken = ({ id, secret, pin, address }: Token): string => `${id}.${secret}.${pin}@${address}`;

/** The message never repeats the text, which may hold a secret. */
export function parseToken(text: string): Token {
  const [, id, secret, pin, address] =
    /^([\da-f]{8})\.([\da-f]{32})\.([\da-f]{64})@(\S+:\d+)$/.exec(text.trim().toLowerCase()) ?? [];
  if (id && secret && pin && address)
    return { id, secret, pin, address: formatAddress(parseAddress(address, "the token's address")) };
  throw invalid("that is not a whole join token; give the line that `offramp enroll token` printed, without quotes");
}

/** Tokens identify a node by its name without the domain. An IPv4 address is left whole. */
export const shortName = (name: string): string => name.toLowerCase().replace(/^([^.]*[^\d.][^.]*)\..*/, "$1");
