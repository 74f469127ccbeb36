// Each node's reply, and the same data arranged by card. The checks in this folder use nothing else.
import {
  isTmfifoName,
  inSubnet,
  isIpAddress,
  isLinkLocal,
  isLoopback,
} from "../../../core/platform/network/interfaces.js";
import { PairingState, Side } from "../../../common/api.js";
import type { AgentStatus, DpuAnswer, DpuNotice, GetStatusResponse, Inspection } from "../../../common/api.js";
import type { NetworkInterface, Pairing } from "../../../common/api.js";
import { hostPart } from "../../../common/grpc/grpc.js";

export interface Reading {
  /** As the user named it. */
  readonly name: string;
  /** Whether it is the machine that asked. */
  readonly local: boolean;
  /** Unset if its agent gave no answer; `error` then says why. */
  readonly status?: GetStatusResponse;
  readonly error?: string;
  /** For a host that gave no answer: when its certificate expires, if the asker has the CA's folder. */
  readonly issuedUntilMs?: number;
  /** The asker's clock when the answer came. */
  readonly clockMs: number;
}

/** A host or a DPU. */
export interface Machine {
  readonly reading: Reading;
  readonly side: "host" | "dpu";
  /** For a DPU that did not answer, as of its last heartbeat; unset if it never registered. */
  readonly agent?: AgentStatus;
  readonly inspection?: Inspection;
  /** For a DPU behind the host that was asked: where that host reaches it. */
  readonly address?: string;
}

export interface Card {
  /** Unset if the DPU itself was asked. */
  readonly host?: Machine;
  readonly dpu: Machine;
  /** As the agent that was asked sees it. */
  readonly pairing?: Pairing;
  readonly answer?: DpuAnswer;
  readonly notice?: DpuNotice;
}

/** On tmfifo, the n-th card has the n-th /30. */
const usualAddress = (card: number): string => `192.168.100.${4 * card + 2}`;

export const works = (pairing: Pairing | undefined): boolean => !!pairing && pairing.state !== PairingState.UNPAIRED;
export const interfacesOf = (machine: Machine | undefined): NetworkInterface[] => machine?.inspection?.interfaces ?? [];
export const isTmfifo = ({ name }: NetworkInterface): boolean => isTmfifoName(name);

/** The IP address at which other agents reach the machine. */
export const fabricIpOf = ({ agent }: Machine): string => hostPart(agent?.address ?? "");

export const holderOf = (machine: Machine, ip: string): NetworkInterface | undefined =>
  interfacesOf(machine).find(({ addresses }) => addresses.some((own) => own.ip === ip));

/** The interface that is on one link with `ip`, by the longest prefix. */
export function portTowards(machine: Machine | undefined, ip: string): NetworkInterface | undefined {
  if (!isIpAddress(ip)) return undefined;
  const matches = interfacesOf(machine).flatMap((port) =>
    port.addresses
      .filter((own) => inSubnet(ip, own.peer || own.ip, own.prefix))
      .map(({ prefix }) => ({ port, prefix })),
  );
  return matches.sort((a, b) => b.prefix - a.prefix)[0]?.port;
}

export function machineOf(reading: Reading): Machine {
  const { agent, inspection } = reading.status ?? {};
  return { reading, side: agent?.side === Side.DPU ? "dpu" : "host", agent, inspection };
}

/** One for each DPU that has registered, and each card from which none has. */
export function cardsOf(reading: Reading): Card[] {
  if (!reading.status) return [];
  const { agent, pairings, inspection } = reading.status;
  const asked = machineOf(reading);
  if (asked.side === "dpu") return [{ dpu: asked, pairing: pairings[0] }];

  const { dpus: answers = [], notices = [] } = inspection ?? {};
  // A remedy for one card must not go to another.
  const taken = new Set([...pairings.filter(works), ...answers].map(({ pairingAddress }) => pairingAddress));
  const guess = (card = 0): string => {
    if (taken.has(usualAddress(card))) return guess(card + 1);
    taken.add(usualAddress(card));
    return usualAddress(card);
  };
  const behind = (pairing: Pairing | undefined, answer: DpuAnswer | undefined): Card => {
    const from = pairing?.pairingAddress ?? answer?.pairingAddress;
    const address = from && isIpAddress(from) ? from : guess();
    // If the DPU's address is unknown, take any notice that is not from another card.
    const notice = notices.find((each) =>
      from ? each.address === from : !pairings.some(({ pairingAddress }) => pairingAddress === each.address),
    );
    const { agent = pairing?.peer, inspection } = answer?.status ?? {};
    return { host: asked, dpu: { reading, side: "dpu", agent, inspection, address }, pairing, answer, notice };
  };
  // The record of a card that was replaced stays until the host's agent restarts.
  const complete = pairings.filter(works).length >= Math.max(1, agent!.cards.length);
  const known = pairings
    .filter((pairing) => works(pairing) || !complete)
    .map((pairing) =>
      behind(
        pairing,
        answers.find(({ id, pairingAddress }) => id === pairing.peer?.id && pairingAddress === pairing.pairingAddress),
      ),
    );
  const unregistered = answers.filter(({ id }) => !id);
  const absent = Array.from({ length: agent!.cards.length - known.length }, (_, n) =>
    behind(undefined, unregistered[n]),
  );
  return [...known, ...absent];
}

/** The machine that was asked, and its DPUs. */
export const machinesOf = (reading: Reading): Machine[] => [
  machineOf(reading),
  ...cardsOf(reading).flatMap(({ host, dpu }) => (host ? dpu : [])),
];

/** Whether another machine could use that address. */
export const isRoutable = (ip: string): boolean => isIpAddress(ip) && !isLoopback(ip) && !isLinkLocal(ip);
