// Relays status and drain requests to this host's DPUs, for callers that cannot reach a DPU themselves. The calls use
// neither the pairing stream nor the data link, so they work when those are down.
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@grpc/grpc-js";
import { NodeService, PairingState, Side, type DpuAnswer, type Pairing } from "../common/api.js";
import { OfframpError, messageOf } from "../common/errors.js";
import { TLS_CHANNEL_OPTIONS, callOnce, formatAddress, parseAddress, targetOf } from "../common/grpc/grpc.js";
import { DEFAULT_PORT } from "../common/limits.js";
import type { DpuCalls } from "../core/api/services/inspection.js";
import type { Self } from "../core/api/self.js";
import {
  isTmfifoName,
  isIpAddress,
  isLinkLocal,
  isLoopback,
  localAddresses,
} from "../core/platform/network/interfaces.js";
import type { Notices } from "./notices.js";

/** This is well within the deadline of the host's own caller. */
const CALL_MS = 3000;
/** The delay before the next address is dialled. It also limits the rate of unanswered connects, which linger. */
const HEAD_START_MS = 300;

interface Endpoint {
  /** Empty if no DPU has registered from this address. */
  readonly id: string;
  readonly pairingAddress: string;
  /** Each HOST:PORT that may reach the DPU. The pairing link's address comes first. */
  readonly addresses: string[];
}

function endpointOf({ peer, pairingAddress }: Pairing): Endpoint {
  const { host, port } = parseAddress(peer!.address, "the DPU's address");
  // A loopback source address does not identify the DPU. A DPU with no fabric address reports a loopback address.
  const ips = isLoopback(pairingAddress) ? [host] : [pairingAddress, host].filter((ip) => !isLoopback(ip));
  // grpc-js cannot dial a scoped address.
  const usable = [...new Set(ips)].filter((ip) => isIpAddress(ip) && !isLinkLocal(ip));
  return { id: peer!.id, pairingAddress, addresses: usable.map((ip) => formatAddress({ host: ip, port })) };
}

/** The far end of each tmfifo link. A /30 subnet has only one other address. */
function tmfifoEndpoints(): Endpoint[] {
  return localAddresses()
    .filter(({ interface: name, prefix }) => isTmfifoName(name) && prefix === 30)
    .map(({ ip }) => ip.replace(/\d+$/, (last) => String(Number(last) ^ 3)))
    .map((ip) => ({ id: "", pairingAddress: ip, addresses: [formatAddress({ host: ip, port: DEFAULT_PORT })] }));
}

type Call<Answer> = (client: Client, options: { peer: string; timeoutMs: number }) => Promise<Answer>;

export function dpuCalls(self: Self, pairings: () => Pairing[], notices: Notices): DpuCalls {
  /** Tries every address, as either link may be the one that is down. */
  async function call<Answer>({ addresses }: Endpoint, ask: Call<Answer>): Promise<Answer> {
    const credentials = self.tls.clientCredentials({ side: Side.DPU, node: self.tls.identity.node });
    const settled = new AbortController();
    const answers = addresses.map(async (address, index) => {
      await sleep(index * HEAD_START_MS, undefined, { signal: settled.signal });
      return ask(new Client(targetOf(address), credentials, TLS_CHANNEL_OPTIONS), {
        peer: address,
        timeoutMs: CALL_MS,
      });
    });
    try {
      return await Promise.any(answers);
    } catch (cause) {
      const why = (cause as AggregateError).errors.map(messageOf).join("; ") || "it has no address to call";
      throw new OfframpError("UNAVAILABLE", why, { cause });
    } finally {
      settled.abort();
    }
  }

  async function ask(endpoint: Endpoint): Promise<DpuAnswer> {
    const { id, pairingAddress } = endpoint;
    const inspect: Call<DpuAnswer["status"]> = async (client, options) => {
      const status = await callOnce(client, NodeService.getStatus, { inspect: true }, options);
      if (!id || status.agent?.id === id) return status;
      throw new OfframpError("UNAVAILABLE", `another DPU answers at ${options.peer}`);
    };
    return call(endpoint, inspect).then(
      (status) => ({ id, pairingAddress, status, error: "" }),
      (error) => ({ id, pairingAddress, error: messageOf(error) }),
    );
  }

  return {
    async inspect() {
      const known = pairings().map(endpointOf);
      const someMissing = known.length < self.detection.cards.filter(({ usable }) => usable).length;
      const isNew = ({ pairingAddress }: Endpoint): boolean =>
        !known.some((each) => each.pairingAddress === pairingAddress);
      const dpus = await Promise.all([...known, ...(someMissing ? tmfifoEndpoints().filter(isNew) : [])].map(ask));
      return { dpus, notices: notices.list() };
    },

    async drain(resume) {
      const drainOne = (pairing: Pairing): Promise<unknown> =>
        call(endpointOf(pairing), (client, options) => callOnce(client, NodeService.drain, { resume }, options)).catch(
          (cause) => {
            // An unpaired DPU runs none of this host's ranks, and may be powered off or removed.
            if (pairing.state === PairingState.UNPAIRED) return;
            throw new OfframpError("UNAVAILABLE", `its DPU ${pairing.peer!.name} was not told: ${messageOf(cause)}`, {
              cause,
            });
          },
        );
      await Promise.all(pairings().map(drainOne));
    },
  };
}
