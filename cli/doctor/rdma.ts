// Whether RDMA is in use, and can pin what it needs.
import { MEMLOCK_REMEDY } from "../../core/native/rdma.js";
import { PairingState } from "../../common/api.js";
import { formatBytes } from "../../common/units.js";
import { notChecked, ok, warning, type Check } from "./check.js";
import type { Facts } from "./facts.js";

export const RDMA_REMEDY =
  "compare `rdma link` with the addresses at both ends, and test between them with `rping` (Debian's rdmacm-utils, RHEL's librdmacm-utils), as docs/operators/rdma.md describes";

/** The agent's data links, then its links to other nodes, then those of the agents that it is paired with. */
function linksOf({ agent, pairings }: Facts): { what: string; link: string; whyNotRdma: string; own: boolean }[] {
  const paired = pairings.filter(({ state }) => state !== PairingState.UNPAIRED);
  return [
    ...paired.map((pairing) => ({ ...pairing, what: `to ${pairing.peer?.name}`, own: true })),
    ...[agent, ...paired.map(({ peer }) => peer)].flatMap((from) =>
      (from?.load?.fabric ?? []).map((links) => ({
        ...links,
        what: `from ${from!.name} to ${links.count} other engine(s)`,
        own: from === agent,
      })),
    ),
  ];
}

export const rdma: Check = {
  id: "rdma",
  run(facts) {
    const devices = facts.tree.list("/sys/class/infiniband");
    const links = linksOf(facts);
    const found = devices.length > 0 ? `RDMA devices: ${devices.join(", ")}` : "there is no RDMA device";
    if (links.length === 0) return ok(`no link is up; ${found}`);
    return links.map(({ what, link, whyNotRdma }) => {
      if (!whyNotRdma) return ok(`${link} ${what}; ${found}`);
      const summary = `${link} ${what}, because ${whyNotRdma}`;
      const intended = devices.length === 0 || /\.link is tcp on/.test(whyNotRdma);
      return intended ? ok(summary) : warning(summary, `${RDMA_REMEDY}; then restart the DPU's agent`);
    });
  },
};

export const memlock: Check = {
  id: "memlock",
  run(facts) {
    if (!facts.limits) return notChecked(facts.agent ? "the agent does not report it" : "see agent");
    const limit = facts.limits.find(({ name }) => name === "locked_bytes")?.limit;
    if (limit === undefined) return ok("unlimited");
    if (!linksOf(facts).some(({ link, own }) => own && link === "rdma"))
      return ok(`${formatBytes(limit)}, which is enough: only RDMA would lock memory`);
    return warning(`RDMA pins every segment that it uses, and the agent may pin ${formatBytes(limit)}`, MEMLOCK_REMEDY);
  },
};
