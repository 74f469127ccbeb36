// What both ends of a pairing say of it.
import { PairingState } from "../../proto/api.js";

/** The data link decides whether calls work; the pairing stream only whether all is well. */
export function pairingState({ dataLink, stream }: { dataLink: boolean; stream: boolean }): PairingState {
  if (!dataLink) return PairingState.UNPAIRED;
  return stream ? PairingState.PAIRED : PairingState.DEGRADED;
}

export const TMFIFO_WARNING =
  "calls and data are crossing tmfifo, at a few MB/s; give the host's port and the DPU's own port addresses in one " +
  "subnet, then restart the DPU's agent";
