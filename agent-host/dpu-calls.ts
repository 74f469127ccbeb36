// A host's calls to the Node service of its own DPUs, for callers that cannot reach a DPU themselves. They use neither
// the pairing stream nor the data link, and so work when those do not.
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@grpc/grpc-js";
import { NodeService, PairingState, Side, type DpuAnswer, type Pairing } from "../common/api.js";
import { OfframpError, messageOf } from "../common/errors.js";
import { TLS_CHANNEL_OPTIONS, callOnce, formatAddress, parseAddress, targetOf } from "../common/grpc/grpc.js";
import { DEFAULT_PORT } from "../common/limits.js";
import type { DpuCalls } from "../core/api/services/inspection.js";
import type { Self } from "../core/api/self.js";
import { isTmfifoName, isIpAddress, isLinkLocal, isLoopback, localAddresses } from "../core/platform/network/interfaces.js";
import type { Notices } from "./notices.js";

/** Well within the deadline of whoever asked the host. */
const CALL_MS = 3000;
/** Of each address over the next. It also bounds the rate of connects that nobody answers, which linger. */
const HEAD_START_MS = 300;

interface Place {
  /** Empty if no DPU has registered from there. */
  readonly id: string;
  readonly pairingAddress: string;
  /** Each HOST:PORT that may reach it, the pairing link's first. */
  readonly addresses: string[];
}

function placeOf({ peer, pairingAddress }: Pairing): Place {
  const { host, port } = parseAddress(peer!.address, "the DPU's address");
  // On loopback the source address names nobody. A DPU with no fabric address reports a loopback one.
  const ips = isLoopback(pairingAddress) ? [host] : [pairingAddress, host].filter((ip) => !isLoopback(ip));
  // grpc-js cannot dial a scoped address.
  const usable = [...new Set(ips)].filter((ip) => isIpAddress(ip) && !isLinkLocal(ip));
  return { id: peer!.id, pairingAddress, addresses: usable.map((ip) => formatAddress({ host: ip, port })) };
}

/** A /30 has one other address. */
function tmfifoPlaces(): Place[] {
  return localAddresses()
    .filter(({ interface: name, prefix }) => isTmfifoName(name) && prefix === 30)
    .map(({ ip }) => ip.replace(/\d+$/, (last) => String(Number(last) ^ 3)))
    .map((ip) => ({ id: "", pairingAddress: ip, addresses: [formatAddress({ host: ip, port: DEFAULT_PORT })] }));
}

type Call<Answer> = (client: Client, terms: { peer: string; timeoutMs: number }) => Promise<Answer>;

export function dpuCalls(self: Self, pairings: () => Pairing[], notices: Notices): DpuCalls {
  /** Tries every address, as either link may be the one that is down. */
  async function call<Answer>({ addresses }: Place, ask: Call<Answer>): Promise<Answer> {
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

  async function ask(place: Place): Promise<DpuAnswer> {
    const { id, pairingAddress } = place;
    const inspect: Call<DpuAnswer["status"]> = async (client, terms) => {
      const status = await callOnce(client, NodeService.getStatus, { inspect: true }, terms);
      if (!id || status.agent?.id === id) return status;
      throw new OfframpError("UNAVAILABLE", `another DPU answers at ${terms.peer}`);
    };
    return call(place, inspect).then(
      (status) => ({ id, pairingAddress, status, error: "" }),
      (error) => ({ id, pairingAddress, error: messageOf(error) }),
    );
  }

  return {
    async inspect() {
      const known = pairings().map(placeOf);
      const lacking = known.length < self.detection.cards.filter(({ usable }) => usable).length;
      const isNew = ({ pairingAddress }: Place): boolean =>
        !known.some((each) => each.pairingAddress === pairingAddress);
      const dpus = await Promise.all([...known, ...(lacking ? tmfifoPlaces().filter(isNew) : [])].map(ask));
      return { dpus, notices: notices.list() };
    },

    async drain(resume) {
      const tell = (pairing: Pairing): Promise<unknown> =>
        call(placeOf(pairing), (client, terms) => callOnce(client, NodeService.drain, { resume }, terms)).catch(
          (cause) => {
            // It runs none of this host's ranks, and may be off or gone for good.
            if (pairing.state === PairingState.UNPAIRED) return;
            throw new OfframpError("UNAVAILABLE", `its DPU ${pairing.peer!.name} was not told: ${messageOf(cause)}`, {
              cause,
            });
          },
        );
      await Promise.all(pairings().map(tell));
    },
  };
}
