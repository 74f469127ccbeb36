// What an admin runs on the CA's machine: `offramp enroll token`, `revoke`, `list` and `remove`.
import { existsSync, readdirSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { readSettings } from "../../core/platform/config/config.js";
import { parseIdentity } from "../../core/platform/tls/identity.js";
import { printable, quoted } from "../../core/platform/text.js";
import { dayOf, expiresSoon } from "../../core/platform/tls/expiry.js";
import { expiryOf } from "../../core/platform/tls/files.js";
import { OfframpError, invalid } from "../../common/errors.js";
import { formatAddress, parseAddress } from "../../common/grpc/grpc.js";
import { CA_PORT } from "../../common/limits.js";
import { CA_DAYS, CA_NAME, LOCAL_CA_FOLDER, NODE_DAYS, SYSTEM_CA_FOLDER } from "../certs/defaults.js";
import { addToDenyList, entryOfFile } from "../certs/deny.js";
import { CaFolder, certificatesIn } from "../certs/folder.js";
import { readNodeNames } from "../certs/issue.js";
import { compressHostList } from "../hosts/compress.js";
import { formatTable } from "../table.js";
import { fetchCa } from "./ca-client.js";
import { lackingDenyList } from "./deny-list-feed.js";
import { whileLocked } from "./lock.js";
import { activate } from "./programs.js";
import { sharedSettings } from "./settings.js";
import { TokenStore, hasExpired } from "./token-store.js";
import { formatToken, pinOf, shortName } from "./token.js";

const SERVICE_SECONDS = 30;
/** This exceeds the longest delay before an agent calls the CA again. */
const ACK_TIMEOUT_SECONDS = 15;

export interface TokenOptions {
  readonly dir: string;
  readonly hosts?: string;
  readonly hostfile?: string;
  readonly ttl: number;
  readonly address?: string;
  readonly set?: string[];
}

/** Refuses if there are signs of an existing CA, as a second CA would split the cluster in two. */
async function createSystemCa(folder: CaFolder): Promise<void> {
  const { ca } = readSettings({}).config.tls;
  const existing = [LOCAL_CA_FOLDER, ca].find(existsSync);
  if (existing) {
    const remedy = `run this on the machine that has its folder, after you move that folder to ${folder.path}`;
    throw invalid(`${resolve(existing)} shows that this cluster has a CA already; ${remedy}`);
  }
  await folder.create(CA_NAME, CA_DAYS);
  console.error(`Made a CA in ${folder.path}. Back it up. Whoever can read it can act as any user on every node.`);
}

/** The service has no capabilities, so it cannot use a folder that still belongs to the admin who made it. */
function checkOwnedByRoot(dir: string): void {
  const files = ["", ...readdirSync(dir, { recursive: true, encoding: "utf8" })].map((file) => resolve(dir, file));
  const foreign = files.find((file) => statSync(file, { throwIfNoEntry: false })?.uid);
  if (foreign) throw invalid(printable(`root does not own ${foreign}; run \`chown -R root: ${dir}/\`, and this again`));
}

/** Issues root's user certificate, with which commands such as `offramp doctor --hosts` call the nodes from here. */
async function issueForRoot(folder: CaFolder): Promise<void> {
  const root = { kind: "user", name: "root" } as const;
  const bundle = folder.bundleOf(root);
  if (existsSync(bundle.key) && !expiresSoon(expiryOf(certificatesIn(bundle.cert)[0]))) return;
  folder.write(await (await folder.open()).issue(root, NODE_DAYS), bundle);
}

async function startService(pin: string): Promise<void> {
  await activate("offramp-ca", "start");
  const deadline = performance.now() + 1000 * SERVICE_SECONDS;
  for (; ; await sleep(100)) {
    try {
      return void (await fetchCa({ address: `127.0.0.1:${CA_PORT}`, pin }));
    } catch (cause) {
      if ((cause as OfframpError).code === "UNAVAILABLE" && performance.now() < deadline) continue;
      const remedy = "run `systemctl restart offramp-ca`, and see `journalctl -u offramp-ca`";
      throw new OfframpError("UNAVAILABLE", `port ${CA_PORT} does not serve this CA; ${remedy}`, { cause });
    }
  }
}

/** Prints the token alone on stdout. */
export async function createToken(options: TokenOptions): Promise<void> {
  const { dir, ttl, set = [] } = options;
  const nodes = readNodeNames(options);
  const settings = Object.entries(sharedSettings(set)).map(([key, value]) => `${key}=${value}`);
  const address = formatAddress(parseAddress(options.address ?? hostname(), "--address", CA_PORT));
  const folder = new CaFolder(dir);
  const served = resolve(dir) === SYSTEM_CA_FOLDER;
  if (served && process.geteuid!() !== 0) throw invalid(`the CA is in ${dir}, so run this as root`);
  if (served && !existsSync(folder.certFile)) await createSystemCa(folder);
  await folder.open();
  if (served) checkOwnedByRoot(dir);
  const pin = pinOf(folder.root());
  if (served) await Promise.all([startService(pin), issueForRoot(folder)]);

  const expires = new Date(Date.now() + 1000 * ttl);
  const token = new TokenStore(dir).create(nodes, expires, settings);
  console.log(formatToken({ ...token, pin, address }));
  console.error(`Token ${token.id} admits each listed node once, until ${expires.toISOString()}.`);
  if (!served)
    console.error("offramp-ca.service does not serve this folder, so keep `offramp enroll serve` running on it.");
  console.error("On each host, as root: offramp enroll TOKEN");
}

export function revoke(token: string, { dir }: { dir: string }): void {
  const id = token.trim().toLowerCase().split(".", 1)[0]!;
  new CaFolder(dir).root();
  new TokenStore(dir).revoke(id);
  console.log(`Revoked token ${id}. The nodes that it has enrolled stay enrolled.`);
}

export function list({ dir, json }: { dir: string; json?: boolean }): void {
  const folder = new CaFolder(dir);
  const names = folder.nodes();
  const lacking = new Set(lackingDenyList(folder, names));
  const nodes = names.map((node) => ({
    node,
    expires: dayOf(expiryOf(folder.hostCertificate(node)!)),
    hasDenyList: !lacking.has(node),
  }));
  const tokens = new TokenStore(dir).list().map(({ id, record, unused }) => ({
    id,
    state: record.revoked ? "revoked" : hasExpired(record) ? "expired" : unused.length > 0 ? "valid" : "used",
    expires: record.expires,
    unused,
  }));
  if (json) return console.log(JSON.stringify({ tokens, nodes }, null, 2));
  const tokenRows = tokens.map(({ id, state, expires, unused }) => [id, state, expires, compressHostList(unused)]);
  const nodeRows = nodes.map(({ node, expires, hasDenyList }) => [node, expires, hasDenyList ? "current" : "behind"]);
  console.log(formatTable([["TOKEN", "STATE", "EXPIRES", "NOT YET USED BY"], ...tokenRows]));
  console.log(`\n${formatTable([["NODE", "EXPIRES", "DENY LIST"], ...nodeRows])}`);
}

/** Matches a name with or without its domain. Hosts enrol without a domain, but a name issued by hand may have one. */
function findNode(given: string, known: string[]): string | undefined {
  if (known.includes(given)) return given;
  const bare = shortName(given);
  const [alike, other] = known.filter((node) => (given === bare ? shortName(node) : node) === bare);
  if (other) throw invalid(`${given} could be ${alike} or ${other}, so none was removed; give its whole name`);
  return alike;
}

/** Denies certificates and not names, so that a name can be enrolled again. */
function denyAndRemove(folder: CaFolder, names: string[]): { nodes: string[]; count: number } {
  const files = new Map<string, string[]>();
  for (const file of folder.certificateFiles()) {
    const identity = parseIdentity(certificatesIn(file)[0].subjectAltName);
    if (identity?.kind === "agent") files.set(identity.node, [...(files.get(identity.node) ?? []), file]);
  }
  const [enrolled, ever] = [folder.nodes(), [...files.keys()]];
  const found = names.map((name) => {
    const node = findNode(name, enrolled) ?? findNode(name, ever);
    if (node !== undefined && files.has(node)) return node;
    throw invalid(`the CA has never had a node ${quoted(name)}, so none was removed; see \`offramp enroll list\``);
  });
  const nodes = [...new Set(found)];
  const all = nodes.flatMap((node) => files.get(node)!);
  addToDenyList(folder, all.map(entryOfFile));
  for (const node of nodes) folder.removeNode(node, files.get(node)!);
  return { nodes, count: all.length };
}

function notDenied(folder: CaFolder): string[] {
  const list = folder.denyList();
  return folder
    .nodes()
    .filter((node) => !list.has("node", node) && !list.has("serial", folder.hostCertificate(node)!.serialNumber));
}

export async function remove(hosts: string, { dir }: { dir: string }): Promise<void> {
  const names = readNodeNames({ hosts });
  const folder = new CaFolder(dir);
  folder.root();
  const { nodes, count } = await whileLocked(dir, () => denyAndRemove(folder, names));
  console.log(`Removed ${compressHostList(nodes)}, and denied ${count} certificates.`);
  const removed = new Set(nodes.map(shortName));
  for (const { id, record, unused } of new TokenStore(dir).list()) {
    const admitted = compressHostList(unused.filter((node) => removed.has(node)));
    if (admitted && !record.revoked && !hasExpired(record))
      console.error(`offramp: warning: token ${id} still admits ${admitted}; to end that: offramp enroll revoke ${id}`);
  }

  const deadline = performance.now() + 1000 * ACK_TIMEOUT_SECONDS;
  let lacking = notDenied(folder);
  while ((lacking = lackingDenyList(folder, lacking)).length > 0 && performance.now() < deadline) await sleep(100);
  if (lacking.length === 0) return console.log("Every other host now refuses them, and tells its paired DPUs to.");
  const remedy = `An enrolled host fetches the list when it next reaches the CA. On any other, install ${folder.denyFile}`;
  throw new OfframpError("UNAVAILABLE", printable(`${compressHostList(lacking)} may still accept them. ${remedy}.`));
}
