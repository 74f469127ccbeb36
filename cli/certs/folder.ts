// The CA's folder: ca.pem, ca.key, deny.txt, nodes/NAME/{host,dpu}/, users/NAME/, and replaced/SERIAL.pem.
// A node that enrolled has certificates there, but no keys.
import { X509Certificate, type KeyObject } from "node:crypto";
import { closeSync, existsSync, fsyncSync, mkdirSync, openSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { AgentIdentity, Identity } from "../../core/platform/tls/identity.js";
import { replaceFile } from "../../core/platform/replace-file.js";
import { quoted } from "../../core/platform/text.js";
import { DENY_FILE, DenyList, isDeniable } from "../../core/platform/tls/deny-list.js";
import { dayOf } from "../../core/platform/tls/expiry.js";
import { expiryOf, isIssuedBy, readCertificates, readPrivateKey } from "../../core/platform/tls/files.js";
import { Side } from "../../common/api.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { createAuthority, openAuthority, writeCredentials, type Authority, type Credentials } from "./authority.js";
import { SYSTEM_CA_FOLDER } from "./defaults.js";
import { credentialPaths } from "./paths.js";

const PRIVATE = { recursive: true, mode: 0o700 };
const COLLATOR = new Intl.Collator("en", { numeric: true });
const byNumber = (a: string, b: string): number => COLLATOR.compare(a, b);

export const refusal = (message: string): OfframpError => new OfframpError("INVALID_ARGUMENT", message);

function read<Parsed>(file: string, parse: (file: string) => Parsed): Parsed {
  try {
    return parse(file);
  } catch (error) {
    throw refusal(`${file} cannot be used: ${messageOf(error)}`);
  }
}

export const certificatesIn = (file: string): ReturnType<typeof readCertificates> => read(file, readCertificates);
export const keyIn = (file: string): KeyObject => read(file, readPrivateKey);

/** A name must do as a folder's, and on a line of the deny list. */
export function checkName(kind: "user" | "node", name: string): string {
  if (isDeniable(kind, name) && !/^[.\s']|\/|\s$/.test(name)) return name;
  throw refusal(`${quoted(name)} cannot be a ${kind}'s name; give ${kind === "user" ? "a login" : "a host"} name`);
}

export class CaFolder {
  readonly certFile: string;
  readonly keyFile: string;
  readonly denyFile: string;

  constructor(readonly path: string) {
    this.certFile = join(path, "ca.pem");
    this.keyFile = join(path, "ca.key");
    this.denyFile = join(path, DENY_FILE);
  }

  async create(name: string, days: number): Promise<void> {
    const taken = [this.keyFile, this.certFile].find(existsSync);
    if (taken) throw refusal(`${taken} exists, and a CA is never overwritten; name another folder with --dir`);
    const { cert, key } = await createAuthority(name, days);
    // Agents must be able to enter /etc/offramp.
    mkdirSync(dirname(this.path), { recursive: true });
    mkdirSync(this.path, PRIVATE);
    const keyFd = openSync(this.keyFile, "wx", 0o600);
    try {
      writeFileSync(keyFd, key);
      fsyncSync(keyFd);
      replaceFile(this.certFile, cert);
    } catch (error) {
      // On a full disk, say. A key without its certificate would bar the next try.
      if (!existsSync(this.certFile)) rmSync(this.keyFile);
      throw error;
    } finally {
      closeSync(keyFd);
    }
  }

  root(): X509Certificate {
    if (existsSync(this.certFile)) return certificatesIn(this.certFile)[0];
    const remedy = existsSync(SYSTEM_CA_FOLDER)
      ? `this machine has one, so give --dir ${SYSTEM_CA_FOLDER}, as root`
      : "make one with `offramp certs init`, or name its folder with --dir";
    throw refusal(`${this.path} holds no CA; ${remedy}`);
  }

  async open(): Promise<Authority> {
    const [root, key] = [this.root(), keyIn(this.keyFile)];
    if (!root.checkPrivateKey(key)) throw refusal(`${this.keyFile} is not the key of ${this.certFile}`);
    if (key.asymmetricKeyDetails?.namedCurve !== "prime256v1") {
      throw refusal(`${this.keyFile} is not a P-256 key; to use a CA of your own, see docs/operators/security.md`);
    }
    if (expiryOf(root) < Date.now())
      throw refusal(`${this.certFile} expired on ${dayOf(expiryOf(root))}; make a new CA`);
    return openAuthority(root.toString(), key.export({ type: "pkcs8", format: "pem" }).toString());
  }

  denyList(): DenyList {
    return DenyList.read(this.denyFile, { optional: true });
  }

  bundleOf(identity: Identity): Credentials {
    const folder =
      identity.kind === "user"
        ? join(this.path, "users", checkName("user", identity.name))
        : join(this.path, "nodes", checkName("node", identity.node), identity.side === Side.HOST ? "host" : "dpu");
    return credentialPaths(folder, identity.kind);
  }

  /** Whether the bundle is there already. One that is there but is no use is an error. */
  holds({ cert, key }: Credentials, root: X509Certificate): boolean {
    if (!existsSync(cert) && !existsSync(key)) return false;
    // The key may have been deleted once it was installed.
    if (existsSync(cert) && isIssuedBy(certificatesIn(cert)[0], root)) return true;
    throw refusal(`${dirname(cert)} is incomplete, or from another CA; replace it with --force`);
  }

  /** Keeps the certificate that it replaces, which stays valid until it is denied. */
  write(credentials: Credentials, bundle: Credentials): void {
    if (existsSync(bundle.cert)) this.keepReplaced(bundle.cert);
    mkdirSync(dirname(bundle.cert), PRIVATE);
    writeCredentials(credentials, bundle);
  }

  /** Stores a certificate whose key stayed with its holder. A node has one for its host, and one for each DPU. */
  record(identity: AgentIdentity, pem: string, replaces: X509Certificate | undefined): void {
    const bundle = this.bundleOf(identity);
    const file = this.fileOf(identity, new X509Certificate(pem));
    const old = [file, ...(replaces ? [this.fileOf(identity, replaces)] : [])].find(existsSync);
    if (old) this.keepReplaced(old);
    mkdirSync(dirname(file), PRIVATE);
    replaceFile(file, pem, { mode: 0o600 });
    // The key of a bundle that `issue` made is no use without its certificate.
    if (old) rmSync(old === bundle.cert ? bundle.key : old, { force: true });
  }

  /** Stores a certificate that this CA issued, unless the folder has it. It gives its holder no claim to the name. */
  remember(identity: AgentIdentity, certificate: X509Certificate): void {
    const holdsIt = (file: string): boolean =>
      existsSync(file) && certificatesIn(file)[0].serialNumber === certificate.serialNumber;
    if (![this.bundleOf(identity).cert, this.fileOf(identity, certificate)].some(holdsIt)) this.archive(certificate);
  }

  /** The newest that was issued for a node's host. */
  hostCertificate(node: string): X509Certificate | undefined {
    const { cert } = this.bundleOf({ kind: "agent", side: Side.HOST, node });
    return existsSync(cert) ? certificatesIn(cert)[0] : undefined;
  }

  /** Those that have a host's certificate. */
  nodes(): string[] {
    this.root();
    const folder = join(this.path, "nodes");
    const names = existsSync(folder) ? readdirSync(folder) : [];
    return names.filter((name) => existsSync(join(folder, name, "host", "agent.pem"))).sort(byNumber);
  }

  /** Frees a node's name. `certificates` are its files, which are kept as replaced ones. */
  forget(node: string, certificates: string[]): void {
    for (const file of certificates) this.keepReplaced(file);
    rmSync(join(this.path, "nodes", checkName("node", node)), { recursive: true, force: true });
  }

  /** The CA's certificate, then every one that it has issued. */
  certificateFiles(): string[] {
    this.root();
    const issued = readdirSync(this.path, { recursive: true, encoding: "utf8" })
      .filter((file) => /^(nodes|users|replaced)\/.*\.pem$/.test(file) && !file.endsWith("/ca.pem"))
      .sort(byNumber);
    return [this.certFile, ...issued.map((file) => join(this.path, file))];
  }

  private fileOf(identity: AgentIdentity, { serialNumber }: X509Certificate): string {
    const { cert } = this.bundleOf(identity);
    return identity.side === Side.HOST ? cert : join(dirname(cert), `${serialNumber}.pem`);
  }

  private keepReplaced(file: string): void {
    this.archive(certificatesIn(file)[0]);
  }

  private archive(old: X509Certificate): void {
    mkdirSync(join(this.path, "replaced"), PRIVATE);
    replaceFile(join(this.path, "replaced", `${old.serialNumber}.pem`), old.toString(), { mode: 0o600 });
  }
}
