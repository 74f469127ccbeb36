// What an agent keeps of an opening, and what it hands on to whom.
import { PairingState, Side, type AgentStatus } from "../../common/api.js";
import { OfframpError, invalid } from "../../common/errors.js";
import type { NodeShare, Opening } from "../../common/agents/internal.js";
import type { ChildAgent } from "./connection.js";
import { ranksOf, spread } from "./placement.js";
import type { Site } from "./site.js";

/** 4,096 nodes are three hops deep. */
const FAN_OUT = 16;

/** Throws if this agent may have no part in the job. */
export function checkWelcome({ config, self, draining }: Site, spawned: boolean): void {
  const { name } = self();
  if (config.jobs.launcher === "off") {
    throw new OfframpError("FAILED_PRECONDITION", `jobs are off on ${name}; its administrator can set jobs.launcher`);
  }
  if (!spawned && draining()) throw new OfframpError("UNAVAILABLE", `${name} is draining`);
}

/** The ranks that run on this very machine. Throws if they may not. */
export function ownRanks({ config, self }: Site, { own, fromDpu }: Opening): number[] {
  if (!own) return [];
  if (self().side === Side.DPU) return ranksOf(own).sort((a, b) => a - b);
  // A host still relays such a job to DPUs, which is no more than the DPU that asked could do itself.
  if (fromDpu && own.hostRanks.length > 0 && config.jobs.from_dpu !== "allow") {
    const remedy = 'start the job from a host, or set jobs.from_dpu = "allow" on this one';
    throw new OfframpError("PERMISSION_DENIED", `this host starts nothing that a DPU asks for; ${remedy}`);
  }
  return own.hostRanks;
}

/** Each node below is reached through the first of its run. */
export const relays = (opening: Opening): ChildAgent[] =>
  spread(opening.below, FAN_OUT).map(([own, ...below]) => {
    return { name: own!.name, address: own!.address, opening: { ...opening, own, below } };
  });

/** A host's DPUs that get ranks. Throws if there are none to have them. */
export function cards({ self, pairings }: Site, opening: Opening): ChildAgent[] {
  const { side, node } = self();
  const shares = opening.own?.dpus ?? [];
  if (side === Side.DPU || shares.length === 0) return [];
  const paired = pairings()
    .flatMap(({ state, peer }) => (state !== PairingState.UNPAIRED && peer ? peer : []))
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const ready = paired.filter(({ load }) => !load?.draining);
  const ranksAt = new Map<AgentStatus, number[]>();
  for (const { name, ranks } of shares) {
    const takers = name ? paired.filter((dpu) => dpu.name === name) : ready.length > 0 ? ready : paired;
    if (takers.length === 0) {
      const what = name ? `${name} is not paired` : "no DPU is paired";
      throw new OfframpError("UNAVAILABLE", `${what}; see \`offramp status\` there, or leave the node out`);
    }
    for (const [index, run] of spread(ranks, takers.length).entries()) {
      ranksAt.set(takers[index]!, [...(ranksAt.get(takers[index]!) ?? []), ...run]);
    }
  }
  return [...ranksAt].map(([{ name, address }, ranks]) => {
    const own: NodeShare = { name, address, hostRanks: [], dpus: [{ name, ranks }] };
    return { name, address, expected: { side: Side.DPU, node }, opening: { ...opening, own, below: [] } };
  });
}

/** A DPU is a leaf, as a host below it would rightly take the job for the DPU's own. */
export function checkRole({ self }: Site, { own, below }: Opening): void {
  const { side, node } = self();
  if (side === Side.DPU && (below.length > 0 || own?.hostRanks.length)) {
    throw invalid(`this is a DPU; list its host, ${node}, and ask for the side dpu (--on dpu)`);
  }
}
