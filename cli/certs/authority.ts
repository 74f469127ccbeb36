// Creates a cluster's certificate authority, and signs certificates. core/platform/tls/identity.ts parses their names.
import "reflect-metadata";
import * as x509 from "@peculiar/x509";
import { KeyObject, createPrivateKey, type webcrypto } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { type Identity, identityUri } from "../../core/platform/tls/identity.js";
import { AGENT_TLS_NAME, CA_TLS_NAME } from "../../common/limits.js";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
/** Certificates are valid from 1970, because a DPU that has just booted may have that date. */
const NOT_BEFORE = new Date(0);
const DEFAULT_DAYS = 3650;
/** The most that X.509 allows in a common name, which is only a label here. */
const MAX_COMMON_NAME_LENGTH = 64;

/** What one end of a mutual TLS connection needs: in PEM, or as the paths of PEM files. */
export interface Credentials {
  readonly ca: string;
  readonly cert: string;
  readonly key: string;
}

export interface Authority {
  /** The CA's own certificate, in PEM. */
  readonly cert: string;
  readonly key: string;
  /** No certificate outlives the CA's. */
  issue(identity: Identity, days?: number): Promise<Credentials>;
  /** A certificate, in PEM, for a key that stays with its holder. */
  certify(identity: Identity, publicKey: KeyObject, days: number): Promise<string>;
  /** For the CA's own service, which keeps the key in memory. */
  issueForService(): Promise<Credentials>;
}

const generateKeys = (): Promise<webcrypto.CryptoKeyPair> =>
  crypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);

// As an object, so that a comma or a quote in the name stays text.
const subject = (name: string): x509.Name =>
  new x509.Name([{ CN: [{ utf8String: [...name].slice(0, MAX_COMMON_NAME_LENGTH).join("") }] }]);

interface Holder {
  readonly label: string;
  readonly names: x509.JsonGeneralNames;
  readonly usages: x509.ExtendedKeyUsage[];
}

const { clientAuth, serverAuth } = x509.ExtendedKeyUsage;
const SERVICE: Holder = { label: CA_TLS_NAME, names: [{ type: "dns", value: CA_TLS_NAME }], usages: [serverAuth] };

function holderOf(identity: Identity): Holder {
  const uri = { type: "url", value: identityUri(identity) } as const;
  return identity.kind === "user"
    ? { label: identity.name, names: [uri], usages: [clientAuth] }
    : { label: identity.node, names: [uri, { type: "dns", value: AGENT_TLS_NAME }], usages: [serverAuth, clientAuth] };
}

const toPem = (key: webcrypto.CryptoKey): string =>
  KeyObject.from(key).export({ type: "pkcs8", format: "pem" }).toString();

const validityFor = (days: number, latest = Infinity) => ({
  notBefore: NOT_BEFORE,
  notAfter: new Date(Math.min(Date.now() + days * 86_400_000, latest)),
  signingAlgorithm: ALGORITHM,
});

/** Makes a new CA, in memory. */
export async function createAuthority(name: string, days = DEFAULT_DAYS): Promise<Authority> {
  const keys = await generateKeys();
  const root = await x509.X509CertificateGenerator.createSelfSigned({
    ...validityFor(days),
    name: subject(name),
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return openAuthority(`${root.toString("pem")}\n`, toPem(keys.privateKey));
}

/** A CA that `createAuthority` made, from its certificate and key in PEM. */
export async function openAuthority(ca: string, key: string): Promise<Authority> {
  const root = new x509.X509Certificate(ca);
  const der = createPrivateKey(key).export({ type: "pkcs8", format: "der" });
  const signingKey = await crypto.subtle.importKey("pkcs8", der, ALGORITHM, false, ["sign"]);
  const authorityKey = await x509.AuthorityKeyIdentifierExtension.create(root.publicKey);

  async function sign({ label, names, usages }: Holder, key: KeyObject, days: number): Promise<string> {
    const publicKey = new x509.PublicKey(key.export({ type: "spki", format: "der" }));
    const cert = await x509.X509CertificateGenerator.create({
      ...validityFor(days, root.notAfter.getTime()),
      subject: subject(label),
      issuer: root.subjectName,
      publicKey,
      signingKey,
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension(usages),
        new x509.SubjectAlternativeNameExtension(names),
        await x509.SubjectKeyIdentifierExtension.create(publicKey),
        authorityKey,
      ],
    });
    return `${cert.toString("pem")}\n`;
  }

  async function issue(holder: Holder, days: number): Promise<Credentials> {
    const { publicKey, privateKey } = await generateKeys();
    return { ca, cert: await sign(holder, KeyObject.from(publicKey), days), key: toPem(privateKey) };
  }

  return {
    cert: ca,
    key,
    issue: (identity, days = DEFAULT_DAYS) => issue(holderOf(identity), days),
    certify: (identity, publicKey, days) => sign(holderOf(identity), publicKey, days),
    issueForService: () => issue(SERVICE, Infinity),
  };
}

/** Writes PEM `credentials` to `paths`. Only the owner can read the key. */
export function writeCredentials(credentials: Credentials, paths: Credentials): void {
  writeFileSync(paths.ca, credentials.ca);
  writeFileSync(paths.cert, credentials.cert);
  // Overwriting would keep the old file's mode.
  rmSync(paths.key, { force: true });
  writeFileSync(paths.key, credentials.key, { mode: 0o600, flag: "wx" });
}
