// The nodes of a selftest, and whether each can take part.
import { dpusMissing } from "../../core/api/metrics/readings.js";
import { PairingState, Side, type GetStatusResponse, type Pairing } from "../../common/api.js";
import { asOfframpError, type ErrorCode } from "../../common/errors.js";
import { getStatus, type Target } from "../agent-status.js";
import { fanOut } from "../status/targets.js";

export interface Node {
  readonly target: Target;
  /** The name that the user gave. */
  readonly name: string;
  /** Its last answer. */
  status?: GetStatusResponse;
  /** One reason for each of the node's ranks that has joined. It is empty for a direct rank. */
  readonly whyNotDirect: string[];
}

export interface Fault {
  /** The nodes at fault. */
  readonly nodes: readonly Node[];
  readonly code: ErrorCode;
  readonly message: string;
}

export const pairedDpus = ({ status }: Node): Pairing[] =>
  status?.pairings.filter(({ state }) => state !== PairingState.UNPAIRED) ?? [];

function whyNotReady(node: Node): string | undefined {
  const { side, cards, load } = node.status!.agent!;
  if (side !== Side.HOST) return "it is a DPU; name its host";
  if (load?.draining) return "its host agent is draining; run `offramp drain --resume` there";
  const paired = pairedDpus(node);
  const draining = paired.find(({ peer }) => peer?.load?.draining);
  if (draining) return `its DPU ${draining.peer!.name} is draining; run \`offramp drain --resume\` on that DPU`;
  if (paired.length > 0 && !dpusMissing(node.status!)) return undefined;
  if (cards.length === 0) return "it has no BlueField on its PCI bus; leave it out";
  const reason = node.status!.pairings.find(({ state }) => state === PairingState.UNPAIRED)?.reason;
  return `its DPU is not paired: ${reason || "no agent on it has registered"}; run \`offramp doctor\` there`;
}

/** Brings each node's status up to date, and returns what keeps any from taking part. */
export async function inspect(nodes: readonly Node[]): Promise<Fault[]> {
  const faults = await fanOut(nodes, async (node): Promise<Fault[]> => {
    try {
      node.status = await getStatus(node.target);
    } catch (error) {
      const { code, message } = asOfframpError(error);
      return [{ nodes: [node], code, message }];
    }
    const message = whyNotReady(node);
    return message ? [{ nodes: [node], code: "UNAVAILABLE", message }] : [];
  });
  const seen = new Map<string, Node>();
  const twice = nodes.flatMap((node): Fault[] => {
    const id = node.status?.agent!.bootId;
    if (id === undefined) return [];
    const first = seen.get(id);
    seen.set(id, first ?? node);
    return first
      ? [{ nodes: [first, node], code: "INVALID_ARGUMENT", message: "these are one node; list it once" }]
      : [];
  });
  return [...faults.flat(), ...twice];
}

/** Equal messages become one fault. */
export function mergeFaults(faults: readonly Fault[]): Fault[] {
  const byMessage = new Map<string, Fault & { blamed: Set<Node> }>();
  for (const fault of faults) {
    if (!byMessage.has(fault.message)) byMessage.set(fault.message, { ...fault, blamed: new Set() });
    for (const node of fault.nodes) byMessage.get(fault.message)!.blamed.add(node);
  }
  return [...byMessage.values()].map(({ code, message, blamed }) => ({ nodes: [...blamed], code, message }));
}
