// Remembers the DPUs whose registration was refused, so that the host's status can say why they are not paired.
import { Pairing, PairingState, type AgentStatus } from "../common/api.js";

const MAX_REFUSED = 64;
const EXPIRY_MS = 6000;

export class RefusedDpus {
  /** Keyed by boot id, as a cloned card has the same stored id as its original. */
  private readonly entries = new Map<string, { pairing: Pairing; expiry: NodeJS.Timeout }>();

  constructor(private readonly admitted: (dpu: AgentStatus) => void) {}

  /** A DPU that is still running retries before its entry expires. */
  add(peer: AgentStatus, pairingAddress: string, reason: string): void {
    this.forget(peer);
    if (this.entries.size >= MAX_REFUSED) return;
    const pairing = Pairing.create({ state: PairingState.UNPAIRED, reason, peer, pairingAddress });
    this.entries.set(peer.bootId, { pairing, expiry: setTimeout(() => this.forget(peer), EXPIRY_MS).unref() });
  }

  /** Called when a DPU's registration succeeds. */
  remove(dpu: AgentStatus): void {
    this.forget(dpu);
    this.admitted(dpu);
  }

  /** Deletes the DPU's entries, including those from its earlier boots. */
  private forget({ id, name }: AgentStatus): void {
    for (const [bootId, { pairing, expiry }] of this.entries) {
      if (pairing.peer!.id !== id || pairing.peer!.name !== name) continue;
      clearTimeout(expiry);
      this.entries.delete(bootId);
    }
  }

  /** Adds the refused DPUs to the reports of the registered ones. A refusal replaces the same DPU's unpaired report. */
  addTo(registered: Pairing[]): Pairing[] {
    const refused = [...this.entries.values()].map(({ pairing }) => pairing);
    const superseded = ({ state, peer }: Pairing): boolean =>
      state === PairingState.UNPAIRED && refused.some((other) => other.peer!.id === peer!.id);
    return [...registered.filter((pairing) => !superseded(pairing)), ...refused];
  }
}
