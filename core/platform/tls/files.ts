// Reads and checks an agent's TLS files. A bad file is refused here, as a failed handshake would explain much less.
import { X509Certificate, createPrivateKey, type KeyObject } from "node:crypto";
import { statSync } from "node:fs";
import { dirname, join } from "node:path";
import { createSecureContext } from "node:tls";
import { Side } from "../../../common/api.js";
import { nameOf } from "../../../common/names.js";
import { OfframpError, messageOf, type ErrorCode } from "../../../common/errors.js";
import type { Config } from "../config/config.js";
import { describeIdentity, parseIdentity, type AgentIdentity } from "./identity.js";
import { readText } from "../text.js";
import { DENY_FILE, DenyList } from "./deny-list.js";
import { dayOf, expiryWarning } from "./expiry.js";

export interface TlsFiles {
  readonly pem: { readonly ca: Buffer; readonly cert: Buffer; readonly key: Buffer };
  readonly identity: AgentIdentity;
  readonly serial: string;
  /** The earliest expiry in the certificate's chain. */
  readonly expiresMs: number;
  readonly denyList: DenyList;
}

/** Every certificate in a PEM file, which may have been pasted with indents. */
export function readCertificates(file: string): [X509Certificate, ...X509Certificate[]] {
  const blocks = readPem(file).match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [];
  const [first, ...others] = blocks.map((block) => new X509Certificate(block));
  if (!first) throw new Error("it holds no whole BEGIN CERTIFICATE block");
  return [first, ...others];
}

const readPem = (file: string): string =>
  readText(file)
    .split("\n")
    .flatMap((line) => line.trim() || [])
    .join("\n");

/**
 * A key may be readable by its group only if root owns it, since root then chose the group. PostgreSQL has the same
 * rule.
 */
export function readPrivateKey(file: string): KeyObject {
  const pem = readPem(file);
  const { mode, uid } = statSync(file);
  if (mode & (uid === 0 ? 0o027 : 0o067)) {
    const remedy = "chmod 600 it, or make it root:offramp with mode 640";
    throw new Error(`its mode is ${(mode & 0o777).toString(8)}, which lets others read or change it; ${remedy}`);
  }
  if (/^-----BEGIN ENCRYPTED|^Proc-Type:.*ENCRYPTED/m.test(pem)) throw new Error("it has a passphrase; remove that");
  if (!pem.includes("PRIVATE KEY-----")) throw new Error("it holds no BEGIN PRIVATE KEY block");
  return createPrivateKey(pem);
}

export const isIssuedBy = (certificate: X509Certificate, issuer: X509Certificate): boolean =>
  certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey);

export const expiryOf = (certificate: X509Certificate): number => Date.parse(certificate.validTo);

/** From the certificate up to a root in `trusted`. */
function chainOf([leaf, ...sent]: X509Certificate[], trusted: X509Certificate[]): X509Certificate[] | undefined {
  const chain = [leaf!];
  const issuers = [...trusted, ...sent].sort((a, b) => expiryOf(b) - expiryOf(a));
  for (let last = leaf!; !(trusted.includes(last) && isIssuedBy(last, last));) {
    const issuer = issuers.find((each) => !chain.includes(each) && isIssuedBy(last, each));
    if (!issuer) return undefined;
    chain.push((last = issuer));
  }
  return chain;
}

export function readTlsFiles(files: Config["tls"], side: Side): TlsFiles {
  type Key = "ca" | "cert" | "key";
  const refusal = (key: Key, why: string, code: ErrorCode = "INVALID_ARGUMENT"): OfframpError =>
    new OfframpError(code, `tls.${key} (${files[key]}) ${why}`);
  const read = <Parsed>(key: Key, parse: (file: string) => Parsed): Parsed => {
    try {
      return parse(files[key]);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === "ENOENT")
        throw refusal(
          key,
          "does not exist; run `offramp enroll TOKEN` on the host, or install a bundle from `offramp certs issue`",
        );
      if (code === "EACCES")
        throw refusal(key, `cannot be read by uid ${process.getuid!()}; see docs/operators/security.md`);
      throw refusal(key, `cannot be used: ${messageOf(error)}`);
    }
  };
  const [trusted, sent] = [read("ca", readCertificates), read("cert", readCertificates)];
  const key = read("key", readPrivateKey);
  const [certificate] = sent;
  if (!certificate.checkPrivateKey(key))
    throw refusal("key", "is not the key of tls.cert; install both from one bundle");

  const identity = parseIdentity(certificate.subjectAltName);
  if (identity?.kind !== "agent" || identity.side !== side) {
    const holder = identity ? describeIdentity(identity) : "no Offramp user or agent";
    throw refusal(
      "cert",
      `is not a ${nameOf(Side, side)} agent's certificate, and that is this agent's side; it names ${holder}`,
    );
  }
  const chain = chainOf(sent, trusted);
  if (!chain) throw refusal("cert", `was not issued by a CA in tls.ca (${files.ca}); install both from one bundle`);

  const now = Date.now();
  const startsMs = Math.max(...chain.map(({ validFrom }) => Date.parse(validFrom)));
  const expiresMs = Math.min(...chain.map(expiryOf));
  const clock = `and this machine's clock says ${dayOf(now)}`;
  if (now > expiresMs)
    throw refusal(
      "cert",
      `expired on ${dayOf(expiresMs)}, ${clock}; run \`offramp enroll renew\` on the host, or set the clock`,
    );
  // Unlike the other faults, this one clears with time. UNAVAILABLE lets systemd restart the agent.
  if (now < startsMs) throw refusal("cert", `is valid from ${dayOf(startsMs)}, ${clock}; set the clock`, "UNAVAILABLE");

  const pem = {
    ca: Buffer.from(trusted.map(String).join("")),
    cert: Buffer.from(sent.map(String).join("")),
    key: Buffer.from(key.export({ type: "pkcs8", format: "pem" })),
  };
  // OpenSSL has further requirements, such as a minimum key size.
  read("cert", () => createSecureContext(pem));
  const denyList = DenyList.read(files.deny ?? join(dirname(files.ca), DENY_FILE), { optional: !files.deny });
  return { pem, identity, serial: certificate.serialNumber, expiresMs, denyList };
}

/** Problems that let an agent start, but will stop it from working. */
export function warningsAbout(files: TlsFiles): string[] {
  const denied = files.denyList.denies(files) ? "the deny list names this agent's own certificate" : undefined;
  return [expiryWarning(files.expiresMs), denied].filter((warning) => warning !== undefined);
}
