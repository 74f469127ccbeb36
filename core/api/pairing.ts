// The state and warnings of a pairing, which the host and the DPU must report alike.
import { PairingState, type Port } from "../../common/api.js";
import { isOnTmfifo, isOob } from "../platform/network/interfaces.js";
import { hostPart } from "../../common/grpc/grpc.js";

/** Calls need only the data link. Without the pairing stream they still work, and the pairing is degraded. */
export function pairingState({ dataLink, stream }: { dataLink: boolean; stream: boolean }): PairingState {
  if (!dataLink) return PairingState.UNPAIRED;
  return stream ? PairingState.PAIRED : PairingState.DEGRADED;
}

// Each warning is a fault, "; " and a remedy.
const SHARE_A_SUBNET =
  "give the host's port and the DPU's own port addresses in one subnet, and the link moves there when no job uses it";
export const TMFIFO_WARNING = `calls and data are crossing tmfifo, at a few MB/s; ${SHARE_A_SUBNET}`;
export const OOB_WARNING = `calls and data are crossing oob_net, the DPU's 1 Gb/s management port; ${SHARE_A_SUBNET}`;
export const OOB_FABRIC_WARNING =
  "data to other nodes are crossing oob_net, the DPU's 1 Gb/s management port; give the DPU's own port an address on " +
  "the fabric, and do not name oob_net in its network.fabric";

/** Warns of each slow port that a DPU is using. `ends` holds the two addresses of its data link. */
export function slowPortWarnings(
  ends: { local: string; dpu: string },
  dpu: { address: string; ports: readonly Port[] },
): string[] {
  const management = dpu.ports.filter(({ name }) => isOob(name)).map(({ ip }) => ip);
  const data = isOnTmfifo(ends.local) ? [TMFIFO_WARNING] : management.includes(ends.dpu) ? [OOB_WARNING] : [];
  const advertised = hostPart(dpu.address);
  return management.includes(advertised) ? [...data, OOB_FABRIC_WARNING] : data;
}
