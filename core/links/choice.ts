// Chooses the transport of a new link. Pairing (host to DPU) and fabric.ts (engine to engine) both take these steps:
//
// 1. Each side turns its setting into a preference, with `preferenceFor`. The dialler sends its preference over gRPC.
// 2. The listener calls `agree`, and replies with the result and a token.
// 3. Both sides call `kindOf`, and make a Link of that kind over the admitted socket (admission.ts).
// 4. A probe tests the link (probe.ts). If `auto` tried RDMA and the probe fails, the dialler starts again with `tcp`.
import { OfframpError } from "../../common/errors.js";
import { whyNoVerbs } from "../native/rdma.js";
import { LINK_KINDS, type LinkKind } from "./link.js";

export interface LinkPreference {
  /** A LinkKind, or "auto", which tries `rdma` and falls back on `tcp`. */
  readonly link: string;
  /** Why RDMA cannot be used, if the setting is `auto` or `rdma`. Otherwise empty. */
  readonly whyNotRdma: string;
}

/** `name` says in errors whose preference it is, such as "the host". */
type NamedPreference = LinkPreference & { readonly name: string };

/** `failure` is why RDMA has just failed with this peer, if it has. */
export function preferenceFor(setting: LinkKind | "auto", failure = ""): LinkPreference {
  if (setting === "rdma") return { link: setting, whyNotRdma: whyNoVerbs() };
  const whyNotRdma = setting === "auto" ? failure || whyNoVerbs() : "";
  return { link: whyNotRdma ? "tcp" : setting, whyNotRdma };
}

/** Returns the link that suits both sides, or throws. `setting` is the configuration key to name in errors. */
export function agree(setting: string, dialler: NamedPreference, listener: NamedPreference): LinkPreference {
  const sides = [dialler, listener];
  const preferring = (link: string): NamedPreference | undefined => sides.find((side) => side.link === link);
  const [auto, rdma, tcp] = ["auto", "rdma", "tcp"].map(preferring);
  const unable = sides.find(({ whyNotRdma }) => whyNotRdma);
  const whyNotRdma = unable ? `on ${unable.name}, ${unable.whyNotRdma}` : "";
  if (rdma && unable)
    throw new OfframpError("FAILED_PRECONDITION", `${setting} is rdma on ${rdma.name}, but ${whyNotRdma}`);
  if (dialler.link === listener.link) return { link: listener.link, whyNotRdma };
  if (auto && rdma) return { link: "rdma", whyNotRdma: "" };
  if (auto && tcp) return { link: "tcp", whyNotRdma: whyNotRdma || `${setting} is tcp on ${tcp.name}` };
  const set = ({ link, whyNotRdma, name }: NamedPreference): string => `${whyNotRdma ? "auto" : link} on ${name}`;
  throw new OfframpError("FAILED_PRECONDITION", `${setting} is ${set(dialler)} and ${set(listener)}; make them equal`);
}

/** The transport to try for an agreed preference. */
export const kindOf = ({ link }: LinkPreference): LinkKind =>
  link === "auto" ? "rdma" : (LINK_KINDS.find((kind) => kind === link) ?? "tcp");
