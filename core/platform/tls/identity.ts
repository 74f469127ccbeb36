// The identity in a certificate, which is a URI among the subject's alternative names. A site's own CA must issue these
// names, with NODE and NAME percent-encoded and exactly one offramp: URI in each certificate:
//
// A host: URI:offramp://agent/host/NODE and DNS:offramp-agent, for server and client use.
// A DPU: URI:offramp://agent/dpu/NODE and DNS:offramp-agent, for server and client use.
// A user: URI:offramp://user/NAME, for client use.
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

/** Parses the alternative names as Node prints them. Returns undefined unless there is exactly one offramp: URI. */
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
