// A host's or a DPU's own part in enrolment: it makes its key, and installs what the CA sends back.
import { X509Certificate, createPublicKey, generateKeyPairSync, type KeyObject } from "node:crypto";
import { existsSync, mkdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { enrolledFile, type Config } from "../../core/platform/config/config.js";
import { parseIdentity } from "../../core/platform/tls/identity.js";
import { replaceFile } from "../../core/platform/replace-file.js";
import { readText } from "../../core/platform/text.js";
import { isIssuedBy } from "../../core/platform/tls/files.js";
import { OfframpError } from "../../common/errors.js";
import type { MachineKeys } from "../../common/agents/internal.js";
import { certificatesIn, keyIn } from "../certs/folder.js";
import { whileLocked } from "./lock.js";
import { activate, run } from "./programs.js";
import { writeSettings, type Settings } from "./settings.js";

const pemOf = (key: KeyObject): string => key.export({ type: "pkcs8", format: "pem" }).toString();

/**
 * Under systemd an agent reads its key through the group offramp. If that group is missing, only the owner may read it.
 */
async function keyPermissions(): Promise<{ mode: number; gid?: number }> {
  const entry = process.geteuid!() === 0 && (await run("getent", "group", "offramp").catch(() => ""));
  return entry ? { mode: 0o640, gid: Number(entry.split(":")[2]) } : { mode: 0o600 };
}

export class Machine {
  /** The CAs that this machine trusts. Empty until it is first enrolled. */
  readonly trusted: X509Certificate[];
  readonly key: KeyObject | undefined;
  readonly newKey: KeyObject;
  private readonly certificate: X509Certificate | undefined;
  private readonly newKeyFile: string;
  private renamed = false;

  private constructor(
    private readonly config: Config,
    private readonly settingsFile: string,
  ) {
    const { ca, cert, key } = config.tls;
    this.trusted = existsSync(ca) ? certificatesIn(ca) : [];
    // An empty or truncated certificate is simply replaced, as the CA identifies a host by its key.
    this.certificate =
      existsSync(cert) && readText(cert).includes("END CERTIFICATE-----") ? certificatesIn(cert)[0] : undefined;
    this.key = existsSync(key) ? keyIn(key) : undefined;
    // Store the new key before sending it to the CA. If this run is interrupted, the next run can then prove that it is
    // the same node.
    this.newKeyFile = join(dirname(key), "pending.key");
    if (!existsSync(this.newKeyFile)) {
      const { privateKey } = generateKeyPairSync("ec", { namedCurve: "prime256v1" });
      replaceFile(this.newKeyFile, pemOf(privateKey), { mode: 0o600 });
    }
    this.newKey = keyIn(this.newKeyFile);
  }

  /** `configFile` is unset for the default one. */
  static async use<Result>(
    config: Config,
    configFile: string | undefined,
    work: (machine: Machine) => Promise<Result>,
  ): Promise<Result> {
    // The agent's user must be able to enter the new folders, whatever the caller's umask.
    process.umask(0o022);
    const settingsFile = enrolledFile(configFile);
    const { ca, cert, key } = config.tls;
    for (const file of [ca, cert, key, settingsFile]) mkdirSync(dirname(file), { recursive: true });
    return whileLocked(dirname(key), () => work(new Machine(config, settingsFile)));
  }

  /** The name in its certificate. */
  get node(): string | undefined {
    const identity = parseIdentity(this.certificate?.subjectAltName);
    return identity?.kind === "agent" ? identity.node : undefined;
  }

  get folder(): string {
    return dirname(this.config.tls.cert);
  }

  keys(): MachineKeys {
    const usable = this.key && this.certificate?.checkPrivateKey(this.key);
    const newKey = createPublicKey(this.newKey).export({ type: "spki", format: "pem" }).toString();
    return { certificate: usable ? String(this.certificate) : "", newKey };
  }

  /** Throws if this machine already trusts another CA. Only its own admin may move it to another cluster. */
  checkTrusts(ca: X509Certificate, who: string): void {
    if (this.trusted.length === 0 || this.trusted.some(({ raw }) => raw.equals(ca.raw))) return;
    const remedy = `to move it to this one, stop its agent, move away the files in its ${this.folder}, and enrol again`;
    throw new OfframpError("FAILED_PRECONDITION", `${who} belongs to another CA; ${remedy}`);
  }

  /** Returns the key that is now in use, and whether any file changed. */
  async install(ca: X509Certificate, pem: string, settings: Settings): Promise<{ key: KeyObject; changed: boolean }> {
    const certificate = new X509Certificate(pem);
    const key = [this.key, this.newKey].find((each) => each && certificate.checkPrivateKey(each));
    if (!key || !isIssuedBy(certificate, ca))
      throw new OfframpError("INTERNAL", "the new certificate is not from the CA, or not for this machine's key");
    const { tls } = this.config;
    const [newCertificate, newKey] = [!this.certificate?.raw.equals(certificate.raw), key !== this.key];
    this.renamed = this.node !== undefined && certificate.subjectAltName !== this.certificate?.subjectAltName;
    const permissions = await keyPermissions();
    if (this.trusted.length === 0) replaceFile(tls.ca, String(ca));
    const newSettings = writeSettings(this.settingsFile, settings);
    if (newCertificate) replaceFile(tls.cert, pem);
    if (newKey) replaceFile(tls.key, pemOf(key), permissions);
    rmSync(this.newKeyFile);
    return { key, changed: newCertificate || newKey || newSettings };
  }

  /** Starts the agent, and returns warnings. A running agent is only reloaded, as a restart would fail its jobs. */
  async start(unit: string): Promise<string[]> {
    // A new name needs a restart. That is safe, as a card that has moved to another node has no jobs.
    await activate(unit, this.renamed ? "restart" : "reload-or-restart");
    // The socket's modification time shows when the agent started.
    const [startedAt = Infinity, changedAt = 0] = [this.config.socket, this.settingsFile].map(
      (file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs,
    );
    return changedAt > startedAt ? [`new settings wait for \`systemctl restart ${unit}\`; drain the node first`] : [];
  }
}
