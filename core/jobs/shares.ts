// Splits a request to open a subtree into this agent's ranks and each child's.
import { PairingState, Side, type AgentStatus } from "../../common/api.js";
import { OfframpError, invalid } from "../../common/errors.js";
import type { NodeShare, OpenRequest } from "../../common/agents/internal.js";
import type { ChildAgent } from "./connection.js";
import { ranksOf, spread } from "./placement.js";
import type { JobContext } from "./context.js";

/** With this fan-out, a tree of 4,096 nodes is three hops deep. */
const FAN_OUT = 16;

/** Throws if jobs are off here, or if the agent is draining and the job is not a spawned one. */
export function checkAcceptsJob({ config, self, draining }: JobContext, spawned: boolean): void {
  const { name } = self();
  if (config.jobs.launcher === "off") {
    throw new OfframpError("FAILED_PRECONDITION", `jobs are off on ${name}; its administrator can set jobs.launcher`);
  }
  if (!spawned && draining()) throw new OfframpError("UNAVAILABLE", `${name} is draining`);
}

/** The ranks that run on this machine. Throws if jobs.from_dpu forbids them. */
export function ownRanks({ config, self }: JobContext, { own, fromDpu }: OpenRequest): number[] {
  if (!own) return [];
  if (self().side === Side.DPU) return ranksOf(own).sort((a, b) => a - b);
  // A host still relays a DPU's job to other DPUs, since the DPU that asked could reach them directly.
  if (fromDpu && own.hostRanks.length > 0 && config.jobs.from_dpu !== "allow") {
    const remedy = 'start the job from a host, or set jobs.from_dpu = "allow" on this one';
    throw new OfframpError("PERMISSION_DENIED", `this host starts nothing that a DPU asks for; ${remedy}`);
  }
  return own.hostRanks;
}

/** Splits the remaining nodes into up to FAN_OUT groups. The first node of each group relays to the others. */
export const relays = (open: OpenRequest): ChildAgent[] =>
  spread(open.below, FAN_OUT).map(([own, ...below]) => {
    return { name: own!.name, address: own!.address, open: { ...open, own, below } };
  });

/** Divides the node's DPU ranks evenly among this host's DPUs. Throws if a needed DPU is not paired. */
export function cards({ self, pairings }: JobContext, open: OpenRequest): ChildAgent[] {
  const { side, node } = self();
  const shares = open.own?.dpus ?? [];
  if (side === Side.DPU || shares.length === 0) return [];
  const paired = pairings()
    .flatMap(({ state, peer }) => (state !== PairingState.UNPAIRED && peer ? peer : []))
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const ready = paired.filter(({ load }) => !load?.draining);
  const ranksAt = new Map<AgentStatus, number[]>();
  for (const { name, ranks } of shares) {
    const dpus = name ? paired.filter((dpu) => dpu.name === name) : ready.length > 0 ? ready : paired;
    if (dpus.length === 0) {
      const what = name ? `${name} is not paired` : "no DPU is paired";
      throw new OfframpError("UNAVAILABLE", `${what}; see \`offramp status\` there, or leave the node out`);
    }
    for (const [index, run] of spread(ranks, dpus.length).entries()) {
      ranksAt.set(dpus[index]!, [...(ranksAt.get(dpus[index]!) ?? []), ...run]);
    }
  }
  return [...ranksAt].map(([{ name, address }, ranks]) => {
    const own: NodeShare = { name, address, hostRanks: [], dpus: [{ name, ranks }] };
    return { name, address, expected: { side: Side.DPU, node }, open: { ...open, own, below: [] } };
  });
}

/** A DPU must be a leaf: a host below it would treat the job as one that the DPU had asked for. */
export function checkRole({ self }: JobContext, { own, below }: OpenRequest): void {
  const { side, node } = self();
  if (side === Side.DPU && (below.length > 0 || own?.hostRanks.length)) {
    throw invalid(`this is a DPU; list its host, ${node}, and ask for the side dpu (--on dpu)`);
  }
}
