// Who a certificate says its holder is. The name is a URI among the subject's alternative names.
import { Side } from "../../../common/api.js";

export type Identity =
  | { readonly kind: "agent"; readonly side: Side.HOST | Side.DPU; readonly node: string }
  | { readonly kind: "user"; readonly name: string };

export type AgentIdentity = Extract<Identity, { kind: "agent" }>;

export const describeIdentity = (identity: Identity): string =>
  identity.kind === "user"
    ? `user ${identity.name}`
    : `the ${identity.side === Side.HOST ? "host" : "DPU"} of ${identity.node}`;

// encodeURIComponent leaves the apostrophe, which would make Node quote the whole name.
const escape = (name: string): string => encodeURIComponent(name).replaceAll("'", "%27");

export function identityUri(identity: Identity): string {
  return identity.kind === "user"
    ? `offramp://user/${escape(identity.name)}`
    : `offramp://agent/${identity.side === Side.HOST ? "host" : "dpu"}/${escape(identity.node)}`;
}

/** Reads the list of alternative names as Node prints it. Undefined unless it holds exactly one of ours. */
export function parseIdentity(subjectAltName: string | undefined): Identity | undefined {
  const [uri, ...others] = (subjectAltName ?? "").split(", ").filter((name) => name.startsWith("URI:offramp://"));
  const match = others.length === 0 && /^URI:offramp:\/\/(?:user|agent\/(host|dpu))\/([^/]+)$/.exec(uri ?? "");
  if (!match) return undefined;
  try {
    const name = decodeURIComponent(match[2]!);
    if (match[1] === undefined) return { kind: "user", name };
    return { kind: "agent", side: match[1] === "host" ? Side.HOST : Side.DPU, node: name };
  } catch {
    return undefined;
  }
}
