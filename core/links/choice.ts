// Which kind of link two agents make. Each states a preference, and the one that admits the other decides.
import { OfframpError } from "../../common/errors.js";
import { whyNoVerbs } from "../native/rdma.js";
import type { LinkKind } from "./link.js";

export interface LinkPreference {
  /** A kind of link, or "auto": `rdma`, and if that fails its probe, the dialler asks again for `tcp`. */
  readonly link: string;
  /** Set when `auto` has come down to `tcp`, or `rdma` is asked for in vain. */
  readonly whyNotRdma: string;
}

/** A preference, and whose it is: "the host". */
type NamedPreference = LinkPreference & { readonly name: string };

/** `failure` is why RDMA has just failed with this peer, if it has. */
export function preferenceFor(setting: LinkKind | "auto", failure = ""): LinkPreference {
  if (setting === "rdma") return { link: setting, whyNotRdma: whyNoVerbs() };
  const whyNotRdma = setting === "auto" ? failure || whyNoVerbs() : "";
  return { link: whyNotRdma ? "tcp" : setting, whyNotRdma };
}

/** Throws if no link would suit both. `setting` names where their preferences come from. */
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

/** What to make of an agreed preference. */
export const kindOf = ({ link }: LinkPreference): LinkKind =>
  link === "auto" || link === "rdma" ? "rdma" : link === "dma" ? "dma" : "tcp";
