// The cluster as its agents describe it.
import { PairingState, Side, type AgentStatus, type GetStatusResponse, type Pairing } from "../../common/api.js";
import { nameOf } from "../../common/names.js";

interface Machine {
  readonly name: string;
  /** Where other agents reach it. */
  readonly address: string;
  readonly version: string;
}

export interface Dpu extends Partial<Machine> {
  /** 0 if it is not known. */
  readonly generation: number;
  /** A pairing's state; or "unregistered", for a card from which no agent has called. */
  readonly state: string;
  readonly reason?: string;
  readonly link?: string;
  /** The far end of each link, as seen from the agent that was asked. */
  readonly pairingAddress?: string;
  readonly dataAddress?: string;
  readonly warnings?: string[];
}

export interface Node {
  readonly node: string;
  /** Unset if a DPU was asked, and it has never reached its host. */
  readonly host?: Machine;
  readonly draining: boolean;
  readonly dpus: Dpu[];
}

const machineOf = ({ name, address, version }: AgentStatus): Machine => ({ name, address, version });

function dpuOf(dpu: AgentStatus, { state, reason, link, pairingAddress, dataAddress, warnings }: Pairing): Dpu {
  const generation = dpu.cards[0]?.generation ?? 0;
  const links = { link, pairingAddress, dataAddress };
  return { ...machineOf(dpu), generation, state: nameOf(PairingState, state), reason, ...links, warnings };
}

export function nodeOf({ agent, pairings }: GetStatusResponse): Node {
  const { node, side, cards, load } = agent!;
  const draining = load?.draining ?? false;
  if (side === Side.DPU) {
    const host = pairings[0]?.peer;
    return { node, host: host && machineOf(host), draining, dpus: pairings.map((pairing) => dpuOf(agent!, pairing)) };
  }
  const dpus = pairings.map((pairing) => dpuOf(pairing.peer!, pairing));
  // A DPU does not know its PCI address on the host, so it is matched with any one card of its generation.
  const unclaimed = cards.map(({ generation }) => generation);
  for (const { generation } of dpus) unclaimed.splice(Math.max(0, unclaimed.indexOf(generation)), 1);
  const absent = unclaimed.map((generation) => ({ generation, state: "unregistered" }));
  return { node, host: machineOf(agent!), draining, dpus: [...dpus, ...absent] };
}
