// This node's DPUs that are being turned away, so that the host too can say why they are not paired.
import { Pairing, PairingState, type AgentStatus } from "../common/api.js";

const MAX_REFUSALS = 64;
const REMEMBERED_MS = 6000;

export class Refusals {
  /** By boot id, as a cloned card shares its stored id. */
  private readonly entries = new Map<string, { pairing: Pairing; expiry: NodeJS.Timeout }>();

  constructor(private readonly admitted: (dpu: AgentStatus) => void = () => {}) {}

  /** A DPU that still runs tries again before its entry expires. */
  add(peer: AgentStatus, pairingAddress: string, reason: string): void {
    this.forget(peer);
    if (this.entries.size >= MAX_REFUSALS) return;
    const pairing = Pairing.create({ state: PairingState.UNPAIRED, reason, peer, pairingAddress });
    this.entries.set(peer.bootId, { pairing, expiry: setTimeout(() => this.forget(peer), REMEMBERED_MS).unref() });
  }

  /** For a DPU that has been let in. */
  remove(dpu: AgentStatus): void {
    this.forget(dpu);
    this.admitted(dpu);
  }

  /** Also what its earlier runs left. */
  private forget({ id, name }: AgentStatus): void {
    for (const [bootId, { pairing, expiry }] of this.entries) {
      if (pairing.peer!.id !== id || pairing.peer!.name !== name) continue;
      clearTimeout(expiry);
      this.entries.delete(bootId);
    }
  }

  /** Adds them to the reports of the DPUs that have registered, in place of a refused one's old record. */
  amend(registered: Pairing[]): Pairing[] {
    const refused = [...this.entries.values()].map(({ pairing }) => pairing);
    const superseded = ({ state, peer }: Pairing): boolean =>
      state === PairingState.UNPAIRED && refused.some((other) => other.peer!.id === peer!.id);
    return [...registered.filter((pairing) => !superseded(pairing)), ...refused];
  }
}
