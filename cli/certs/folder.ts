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
import { invalid, messageOf } from "../../common/errors.js";
import { createAuthority, openAuthority, writeCredentials, type Authority, type Credentials } from "./authority.js";
import { SYSTEM_CA_FOLDER } from "./defaults.js";
import { credentialPaths } from "./paths.js";

const PRIVATE = { recursive: true, mode: 0o700 };
const COLLATOR = new Intl.Collator("en", { numeric: true });
const byNumber = (a: string, b: string): number => COLLATOR.compare(a, b);

function read<Parsed>(file: string, parse: (file: string) => Parsed): Parsed {
  try {
    return parse(file);
  } catch (error) {
    throw invalid(`${file} cannot be used: ${messageOf(error)}`);
  }
}

export const certificatesIn = (file: string): ReturnType<typeof readCertificates> => read(file, readCertificates);
export const keyIn = (file: string): KeyObject => read(file, readPrivateKey);

/** A name must be valid both as a folder's name and on a line of the deny list. */
export function checkName(kind: "user" | "node", name: string): string {
  if (isDeniable(kind, name) && !/^[.\s']|\/|\s$/.test(name)) return name;
  throw invalid(`${quoted(name)} cannot be a ${kind}'s name; give ${kind === "user" ? "a login" : "a host"} name`);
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
    if (taken) throw invalid(`${taken} exists, and a CA is never overwritten; name another folder with --dir`);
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
      // Clean up, as after a full disk. A key without its certificate would block the next attempt.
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
    throw invalid(`${this.path} holds no CA; ${remedy}`);
  }

  async open(): Promise<Authority> {
    const [root, key] = [this.root(), keyIn(this.keyFile)];
    if (!root.checkPrivateKey(key)) throw invalid(`${this.keyFile} is not the key of ${this.certFile}`);
    if (key.asymmetricKeyDetails?.namedCurve !== "prime256v1") {
      throw invalid(`${this.keyFile} is not a P-256 key; to use a CA of your own, see docs/operators/security.md`);
    }
    if (expiryOf(root) < Date.now())
      throw invalid(`${this.certFile} expired on ${dayOf(expiryOf(root))}; make a new CA`);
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

  /** Whether the bundle already exists. Throws if it exists but is unusable. */
  hasBundle({ cert, key }: Credentials, root: X509Certificate): boolean {
    if (!existsSync(cert) && !existsSync(key)) return false;
    // The key may have been deleted once it was installed.
    if (existsSync(cert) && isIssuedBy(certificatesIn(cert)[0], root)) return true;
    throw invalid(`${dirname(cert)} is incomplete, or from another CA; replace it with --force`);
  }

  /** Writes a bundle. The old certificate is archived, as it stays valid until it is denied. */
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
    // If `issue` made the old bundle, delete its key, which no longer matches a certificate here.
    if (old) rmSync(old === bundle.cert ? bundle.key : old, { force: true });
  }

  /**
   * Archives a certificate that this CA issued, unless the folder has it. This does not give its holder the node's
   * name.
   */
  archiveIfMissing(identity: AgentIdentity, certificate: X509Certificate): void {
    const matches = (file: string): boolean =>
      existsSync(file) && certificatesIn(file)[0].serialNumber === certificate.serialNumber;
    if (![this.bundleOf(identity).cert, this.fileOf(identity, certificate)].some(matches)) this.archive(certificate);
  }

  /** The newest certificate that was issued for a node's host. */
  hostCertificate(node: string): X509Certificate | undefined {
    const { cert } = this.bundleOf({ kind: "agent", side: Side.HOST, node });
    return existsSync(cert) ? certificatesIn(cert)[0] : undefined;
  }

  /** The nodes that have a host certificate. */
  nodes(): string[] {
    this.root();
    const folder = join(this.path, "nodes");
    const names = existsSync(folder) ? readdirSync(folder) : [];
    return names.filter((name) => existsSync(join(folder, name, "host", "agent.pem"))).sort(byNumber);
  }

  /** Frees a node's name, and archives its `certificates` in replaced/. */
  removeNode(node: string, certificates: string[]): void {
    for (const file of certificates) this.keepReplaced(file);
    rmSync(join(this.path, "nodes", checkName("node", node)), { recursive: true, force: true });
  }

  /** The CA's own certificate, followed by every certificate that it has issued. */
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
