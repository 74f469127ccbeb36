// The CA's rules for a certificate request. A node's name belongs to whoever holds the key of the host certificate that
// is recorded in the CA's folder.
import { X509Certificate, createPublicKey, type KeyObject } from "node:crypto";
import { denied } from "../../core/api/server/callers.js";
import { identityUri, parseIdentity, type AgentIdentity } from "../../core/platform/tls/identity.js";
import { dayOf, expiresSoon } from "../../core/platform/tls/expiry.js";
import { expiryOf, isIssuedBy } from "../../core/platform/tls/files.js";
import { Side } from "../../common/api.js";
import { invalid } from "../../common/errors.js";
import {
  CertificateRequest,
  type MachineKeys,
  type EnrollRequest,
  type EnrollResponse,
} from "../../common/agents/internal.js";
import { MAX_DPUS } from "../../common/limits.js";
import { NODE_DAYS } from "../certs/defaults.js";
import { checkName, type CaFolder } from "../certs/folder.js";
import { isSignedAs } from "./signatures.js";
import { NEW_TOKEN, TokenStore, hasExpired } from "./token-store.js";
import { shortName } from "./token.js";

/** How long after its expiry a certificate can still be renewed without a token. */
const GRACE_DAYS = 90;

interface Machine {
  readonly present: X509Certificate | undefined;
  readonly newKey: KeyObject;
}

function readMachine({ certificate, newKey: pem }: MachineKeys): Machine {
  const newKey = createPublicKey(pem);
  if (newKey.asymmetricKeyDetails?.namedCurve !== "prime256v1") throw new Error("a key is not P-256");
  return { present: certificate ? new X509Certificate(certificate) : undefined, newKey };
}

function readRequest({ certificateRequest, signatures }: EnrollRequest) {
  try {
    const { node, host, dpus, tokenId, tokenSecret } = CertificateRequest.decode(certificateRequest);
    if (dpus.length > MAX_DPUS || signatures.length > 2) throw new Error("it is too long");
    const machines = { host: readMachine(host!), dpus: dpus.map(readMachine) };
    return { node: node.toLowerCase(), tokenId, tokenSecret, ...machines };
  } catch {
    throw invalid("the CA cannot read this request; install the same release of Offramp on both machines");
  }
}

/** The caller holds the folder's lock. */
export async function enrollNode(folder: CaFolder, request: EnrollRequest): Promise<EnrollResponse & { node: string }> {
  const { node, host, dpus, tokenId, tokenSecret } = readRequest(request);
  const holds = (key: KeyObject): boolean =>
    request.signatures.some((signature) => isSignedAs("application", request.certificateRequest, key, signature));
  if (!holds(host.newKey)) throw denied("the request is not signed by the key to be certified");

  const tokens = new TokenStore(folder.path);
  const token = tokenId ? tokens.check(tokenId, tokenSecret, checkName("node", node)) : undefined;
  const denyList = folder.denyList();
  const asHost: AgentIdentity = { kind: "agent", side: Side.HOST, node };
  const isDenied = ({ serialNumber }: X509Certificate): boolean => denyList.has("serial", serialNumber);
  const record = folder.hostCertificate(node);
  const owns = record !== undefined && !isDenied(record) && holds(record.publicKey);
  const renewable = owns && Date.now() < expiryOf(record) + GRACE_DAYS * 86_400_000;

  const again = "run `offramp enroll TOKEN` here with a new token";
  const deniedName = [node, ...(record ? [] : [shortName(node)])].find((name) => denyList.has("node", name));
  if (deniedName) throw denied(`the CA's deny list names node ${deniedName}; take that line out first`);
  if (!token && !owns) throw denied(`the CA does not know this host as ${node}, or has removed it; ${again}`);
  if (!token && !renewable)
    throw denied(`the certificate expired over ${GRACE_DAYS} days ago, on ${dayOf(expiryOf(record!))}; ${again}`);
  const expired = token && hasExpired(token) ? `token ${tokenId} expired at ${token.expires}` : undefined;
  if (expired && !renewable) throw denied(`${expired}; ${NEW_TOKEN}`);
  // Tokens ignore domains, so the same name in another domain also counts as taken.
  const taken = record ? node : folder.nodes().find((other) => shortName(other) === shortName(node));
  if (taken && !owns) {
    const remedy = `if that machine is gone or was reinstalled, run \`offramp enroll remove ${taken}\` on the CA's machine`;
    throw denied(`${taken} is already enrolled, with another key; ${remedy}`);
  }
  if (token && !renewable && tokens.isUsed(tokenId, node))
    throw denied(`token ${tokenId} has been used for ${node}; ${NEW_TOKEN}`);

  const [authority, root] = [await folder.open(), folder.root()];
  const asDpu = { ...asHost, side: Side.DPU as const };
  const isOwn = (present: X509Certificate | undefined, identity: AgentIdentity): present is X509Certificate => {
    const named = parseIdentity(present?.subjectAltName);
    return named !== undefined && identityUri(named) === identityUri(identity) && isIssuedBy(present!, root);
  };
  const stillGood = ({ present }: Machine, identity: AgentIdentity): boolean =>
    token !== undefined && isOwn(present, identity) && !isDenied(present) && !expiresSoon(expiryOf(present));
  // Record the certificates that the node presents. A folder restored from a backup may lack them, and `remove` denies
  // only recorded certificates.
  if (isOwn(host.present, asHost)) folder.archiveIfMissing(asHost, host.present);
  for (const { present } of dpus) if (isOwn(present, asDpu)) folder.archiveIfMissing(asDpu, present);
  const certify = async ({ present, newKey }: Machine, identity: AgentIdentity): Promise<string> => {
    const certificate = await authority.certify(identity, newKey, NODE_DAYS);
    folder.record(identity, certificate, present);
    return certificate;
  };

  // If the answer to an earlier request was lost, the node repeats the request, and its new key is already recorded.
  const answered = renewable && record.publicKey.equals(host.newKey) && !expiresSoon(expiryOf(record));
  const keep = answered || (owns && host.present?.raw.equals(record.raw) && stillGood(host, asHost));
  const hostCertificate = keep ? record.toString() : await certify(host, asHost);
  if (token) tokens.use(tokenId, node);
  const dpuCertificates: string[] = [];
  for (const dpu of dpus) dpuCertificates.push(stillGood(dpu, asDpu) ? String(dpu.present) : await certify(dpu, asDpu));
  return {
    node,
    hostCertificate,
    dpuCertificates,
    settings: token && !expired ? token.settings : [],
    warnings: expired ? [`${expired}; this node was enrolled already, and did not need it`] : [],
  };
}
