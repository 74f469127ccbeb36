// Chooses the engine that runs a rank's collectives.
import { Placement, Side } from "../../common/api.js";
import { OfframpError, invalid } from "../../common/errors.js";
import type { EnginePort } from "./engine-port.js";
import type { NewMember } from "./local-group.js";
import type { GroupOptions } from "./membership.js";

/** The engines that a rank of this agent can be placed on. */
export interface Engines {
  readonly own: EnginePort;
  /** The paired DPUs' engines. On a DPU, this is the agent's own engine. */
  dpus(): EnginePort[];
  whyNoDpu(): string;
}

/** `joining` lists the ranks that have been placed but not yet attached. */
export function place(
  engines: Engines,
  terms: GroupOptions,
  placement: Placement,
  joining: () => NewMember[],
): EnginePort {
  const { own } = engines;
  if (placement === Placement.HOST) {
    if (own.agent().side === Side.HOST) return own;
    throw invalid('a rank on a DPU runs its collectives there; use placement "dpu" or "any"');
  }
  const dpus = engines.dpus();
  if (dpus.length === 1) return dpus[0]!;
  if (dpus.length > 1) return leastBusy(dpus, terms, joining());
  if (placement === Placement.ANY) return own;
  const remedy = 'See `offramp status`, or join with placement "any" or "host" to run on the host\'s CPUs';
  throw new OfframpError("UNAVAILABLE", `no DPU is paired: ${engines.whyNoDpu()}. ${remedy}`);
}

/** Balances this group's ranks over the DPUs first, and the total number of ranks second. */
function leastBusy(ports: EnginePort[], { user, job, name }: GroupOptions, joining: NewMember[]): EnginePort {
  const costs = ports.map((port) => {
    const there = joining.filter((newMember) => newMember.port === port);
    const siblings = there.filter(({ terms }) => terms.user === user && terms.job === job && terms.name === name);
    return { port, siblings: siblings.length, all: there.length + port.ranks };
  });
  return costs.sort((a, b) => a.siblings - b.siblings || a.all - b.all)[0]!.port;
}
