// `offramp certs init`, `issue` and `user`.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Identity } from "../../core/platform/tls/identity.js";
import { dayOf } from "../../core/platform/tls/expiry.js";
import { expiryOf } from "../../core/platform/tls/files.js";
import { Side } from "../../common/api.js";
import { invalid } from "../../common/errors.js";
import { parseAddress } from "../../common/grpc/grpc.js";
import { readHosts } from "../hosts/index.js";
import { CaFolder, certificatesIn } from "./folder.js";

export interface IssueOptions {
  readonly dir: string;
  readonly days: number;
  readonly force?: boolean;
}

export async function init({ dir, days, name }: { dir: string; days: number; name: string }): Promise<void> {
  const folder = new CaFolder(dir);
  if (name.trim() === "") throw invalid("--name is empty; give the CA a label");
  await folder.create(name, days);
  console.log(`Made a CA in ${dir}, valid until ${dayOf(expiryOf(folder.root()))}.`);
  console.log(`Whoever can read ${folder.keyFile} can act as any user: keep it off the nodes, and back it up.`);
  console.log("Next: offramp certs issue --hosts 'node[01-16]'");
}

export function readNodeNames(options: { hosts?: string; hostfile?: string }): string[] {
  const nodes = new Set(readHosts(options).map(({ name }) => parseAddress(name, "a host").host.toLowerCase()));
  if (nodes.size === 0) throw invalid("name the nodes with --hosts or --hostfile");
  return [...nodes];
}

/** A host and its DPUs pair because their certificates name the same node. */
export async function issueNodes(options: IssueOptions & { hosts?: string; hostfile?: string }): Promise<void> {
  const nodes = readNodeNames(options);
  const sides = [Side.HOST, Side.DPU] as const;
  const identities = nodes.flatMap((node) => sides.map((side) => ({ kind: "agent" as const, side, node })));
  const folder = new CaFolder(options.dir);
  if ((await issueBundles(folder, identities, options)) === 0) return;
  const bundles = join(folder.path, "nodes", nodes.length === 1 ? nodes[0]! : "NAME");
  console.log(`Copy ${bundles}/host/* to /etc/offramp/tls on the host, and ${bundles}/dpu/* to the same on its DPUs.`);
  if (existsSync(folder.denyFile)) console.log(`Copy ${folder.denyFile} there too.`);
  console.log("Then, on each: chown root:offramp /etc/offramp/tls/* && chmod 640 /etc/offramp/tls/agent.key");
}

export async function issueUser(name: string, options: IssueOptions): Promise<void> {
  const folder = new CaFolder(options.dir);
  const identity = { kind: "user" as const, name };
  if ((await issueBundles(folder, [identity], options)) === 0) return;
  console.log(
    `Give ${dirname(folder.bundleOf(identity).cert)} to ${name}. Its holder acts as that user on every node.`,
  );
}

/** Checks every bundle before it writes any. Returns how many it wrote. */
async function issueBundles(folder: CaFolder, identities: Identity[], { days, force }: IssueOptions): Promise<number> {
  const [authority, root, denyList] = [await folder.open(), folder.root(), folder.denyList()];
  const all = identities.map((identity) => ({ identity, bundle: folder.bundleOf(identity) }));
  const wanted = all.filter(({ bundle }) => force || !folder.hasBundle(bundle, root));
  for (const { identity } of wanted) {
    const [kind, name] =
      identity.kind === "user" ? (["user", identity.name] as const) : (["node", identity.node] as const);
    if (denyList.has(kind, name)) throw invalid(`${folder.denyFile} denies ${kind} ${name}; remove that line first`);
  }
  const replaced = wanted.filter(({ bundle }) => existsSync(bundle.cert)).length;
  for (const { identity, bundle } of wanted) folder.write(await authority.issue(identity, days), bundle);

  const count = (bundles: number): string => `${bundles} bundle${bundles === 1 ? "" : "s"}`;
  const kept = all.length - wanted.length;
  if (kept > 0) console.log(`Kept ${count(kept)} that had been issued before; --force replaces them.`);
  if (wanted[0]) {
    const expires = dayOf(expiryOf(certificatesIn(wanted[0].bundle.cert)[0]));
    console.log(`Issued ${count(wanted.length)}, valid until ${expires}.`);
  }
  if (replaced > 0) {
    const where = join(folder.path, "replaced");
    console.log(`Replaced ${count(replaced)}. The old certificates, kept in ${where}, work until they are denied.`);
  }
  return wanted.length;
}
