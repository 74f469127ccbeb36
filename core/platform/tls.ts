// The agent's certificate, and the mutual TLS made from it.
import { X509Certificate, createPrivateKey } from "node:crypto";
import { readFileSync } from "node:fs";
import { ChannelCredentials, ServerCredentials } from "@grpc/grpc-js";
import { Side } from "../../proto/api.js";
import { nameOf } from "../../proto/elements.js";
import { OfframpError, messageOf } from "../../proto/errors.js";
import type { Config } from "./config.js";
import { identityUri, parseIdentity, type Identity } from "./identity.js";
import { decodeText } from "./text.js";

export type AgentIdentity = Extract<Identity, { kind: "agent" }>;

export class Tls {
  readonly identity: AgentIdentity;
  private readonly ca: Buffer;
  private readonly cert: Buffer;
  private readonly key: Buffer;

  /** Refuses files that could only fail later, in a handshake that explains less. */
  constructor(files: Config["tls"], side: Side) {
    const refusal = (key: keyof typeof files, why: string): OfframpError =>
      new OfframpError("INVALID_ARGUMENT", `tls.${key} (${files[key]}) ${why}; see docs/security.md`);
    const read = <Parsed>(key: keyof typeof files, parse: (pem: Buffer) => Parsed): [Buffer, Parsed] => {
      try {
        const pem = Buffer.from(decodeText(readFileSync(files[key])));
        return [pem, parse(pem)];
      } catch (error) {
        throw refusal(key, `cannot be read as PEM: ${messageOf(error)}`);
      }
    };
    const [ca] = read("ca", (pem) => new X509Certificate(pem));
    const [cert, certificate] = read("cert", (pem) => new X509Certificate(pem));
    const [key, privateKey] = read("key", (pem) => createPrivateKey(pem));
    if (!certificate.checkPrivateKey(privateKey)) throw refusal("key", "is not the key of tls.cert");
    const identity = parseIdentity(certificate.subjectAltName);
    if (identity?.kind !== "agent" || identity.side !== side) {
      throw refusal("cert", `is not a ${nameOf(Side, side)} agent's certificate, and that is this agent's side`);
    }
    this.ca = ca;
    this.cert = cert;
    this.key = key;
    this.identity = identity;
  }

  serverCredentials(): ServerCredentials {
    return ServerCredentials.createSsl(this.ca, [{ cert_chain: this.cert, private_key: this.key }], true);
  }

  /** For calling an agent: the one named, or else any of the cluster. */
  clientCredentials(expected?: { side: Side; node: string }): ChannelCredentials {
    return ChannelCredentials.createSsl(this.ca, this.key, this.cert, {
      checkServerIdentity: (_, { subjectaltname }) => {
        const found = parseIdentity(subjectaltname);
        if (found?.kind !== "agent") return new Error("its certificate is not an agent's");
        if (!expected || (found.side === expected.side && found.node === expected.node)) return undefined;
        const wanted = `the ${nameOf(Side, expected.side)} of node ${expected.node}`;
        return new Error(`its certificate is for ${identityUri(found)}, not for ${wanted}`);
      },
    });
  }
}
