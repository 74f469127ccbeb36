// Checks of the pairing and of the data link, from what the agent says of them.
import { inSubnet, isOnTmfifo } from "../../core/platform/network/interfaces.js";
import { PairingState, type AgentStatus, type Pairing, type Port } from "../../common/api.js";
import { usableCards } from "./card.js";
import { failure, notChecked, ok, warning, type Check, type Assessment } from "./check.js";
import type { Facts } from "./facts.js";
import { pairingFault, stoppedFault } from "./rack/agents.js";
import type { Fault } from "./rack/fault.js";
import { DROPPED, mtuFault, usualMtu } from "./rack/mtu.js";
import { dataPortFault, droppedDataFault, fabricFault, pathsOf, tmfifoFault } from "./rack/ports.js";
import { cardsOf, works, type Card } from "./rack/readings.js";
import { pasteable } from "./rack/report.js";
import { RDMA_REMEDY } from "./rdma.js";

const TMFIFO = ["rshim", "tmfifo", "tmfifo-address"];
const CAUSES = [...TMFIFO, "certificates", "mode", "versions", "mtu", "fabric"];

const cardsIn = ({ agent, pairings, inspection }: Facts): Card[] =>
  inspection ? cardsOf({ name: "", local: true, status: { agent, pairings, inspection }, clockMs: Date.now() }) : [];

/** Converts a fault of `doctor --hosts`, putting its commands into the remedy. */
function assessmentFrom({ state, summary, remedies, advice }: Fault, causedBy?: string[]): Assessment {
  const lines = pasteable(remedies, { names: new Set([""]), root: process.getuid!() === 0 });
  const remedy = [...lines.map((line) => `run \`${line}\``), ...(advice ? [advice] : [])].join("; ");
  return { state, summary, remedy: remedy || undefined, causedBy };
}

/** One node can see a port that is down. Only `doctor --hosts` sees traffic being lost beyond it. */
export const fabric: Check = {
  id: "fabric",
  run: (facts) =>
    cardsIn(facts).flatMap((card) => {
      const narrow = mtuFault(card, usualMtu([card]));
      const dropping = narrow?.state === "failure" && narrow.summary.startsWith(DROPPED) ? narrow : undefined;
      const fault = fabricFault(card) ?? dataPortFault(card) ?? dropping ?? droppedDataFault(card);
      if (fault) return assessmentFrom(fault);
      const names = pathsOf(card).fabric.map(({ port }) => port.name);
      return names.length > 0 ? ok(`up on the DPU: ${names.join(", ")}; \`doctor --hosts\` tests it with traffic`) : [];
    }),
};

/** The fault that the DPU itself has reported to its host, if any. */
function dpusOwnCause(card: Card | undefined): Fault | undefined {
  if (!card?.host) return undefined;
  const heard =
    card.answer?.status || card.notice || /certificate/.test(card.answer?.error ?? "") || works(card.pairing);
  const fault = stoppedFault(card) ?? tmfifoFault(card) ?? (heard ? pairingFault(card) : undefined);
  return fault?.state === "not checked" ? undefined : fault;
}

/** The two agents hear each other, and yet the test transfer does not pass. */
const lacksTransfer = ({ state, reason }: Pairing): boolean =>
  state === PairingState.UNPAIRED && /data link (has not connected|failed its test)/.test(reason);

/** The two ports of the data link: those in use, else the first two that share a subnet. */
function dataPorts(agent: AgentStatus, { peer, dataAddress }: Pairing): [Port, Port] | undefined {
  const usable = ({ ip, mtu }: Port): boolean => mtu > 0 && (dataAddress ? ip === dataAddress : !isOnTmfifo(ip));
  for (const far of peer?.load?.ports.filter(usable) ?? []) {
    const near = agent.load?.ports.find(({ ip, prefix, mtu }) => mtu > 0 && inSubnet(far.ip, ip, prefix));
    if (near && !/^(tmfifo_net|nodnic|docker|virbr)\d/.test(near.name)) return [near, far];
  }
  return undefined;
}

export const mtu: Check = {
  id: "mtu",
  run: ({ agent, pairings }) =>
    pairings.flatMap((pairing) => {
      const ports = dataPorts(agent!, pairing);
      if (!ports) return [];
      const [near, far] = ports;
      const ends = `${near.mtu} on ${near.name} of ${agent!.name}, and ${far.mtu} on ${far.name} of ${pairing.peer!.name}`;
      if (near.mtu === far.mtu) return ok(ends);
      const remedy =
        "make them equal with `ip link set DEVICE mtu N`, and no larger than that of pf0hpf, en3f0pf0sf0 and p0 on the DPU";
      // TCP settles on the smaller of the two, so the link often works even so.
      return (lacksTransfer(pairing) ? failure : warning)(`the data link's MTU is ${ends}`, remedy);
    }),
};

function remedyFor(pairing: Pairing, { side, config }: Facts): string {
  const { reason } = pairing;
  const elsewhere = `run \`offramp doctor\` on the ${side === "host" ? "DPU" : "host"}`;
  if (/rdma/i.test(reason)) return `${RDMA_REMEDY}; or set pairing.link to "auto" on both sides`;
  if (lacksTransfer(pairing)) {
    const port = side === "host" && config ? `port ${config.network.data_port}` : "network.data_port";
    return `open ${port} in the host's firewall; check that no MTU between the two ports (pf0hpf, en3f0pf0sf0, the bridge) is below theirs`;
  }
  if (/certificate|pairs only with|TLS|SSL/i.test(reason)) {
    return `install this node's bundles from one CA on both sides, check both clocks, and ${elsewhere}`;
  }
  if (/no interface is on the same link/.test(reason))
    return "correct pairing.host, or give this DPU an address on that link";
  if (side === "dpu") return `${elsewhere}; its agent must run, and its firewall let in network.port`;
  return `a DPU that is rebooting pairs again by itself; otherwise ${elsewhere}`;
}

function assess(pairing: Pairing, facts: Facts): Assessment {
  const { state, reason, peer } = pairing;
  const name = peer?.name ?? "the host";
  if (state === PairingState.UNPAIRED)
    return failure(`not paired with ${name}: ${reason}`, remedyFor(pairing, facts), CAUSES);
  if (state === PairingState.DEGRADED) {
    const remedy =
      "check rshim and the tmfifo addresses; until they are back, a restart of either agent ends the pairing";
    return warning(`calls to ${name} work, but ${reason}`, remedy, TMFIFO);
  }
  const minutes = Math.floor((peer?.load?.agentUptimeSeconds ?? 0) / 60);
  return ok(`paired with ${name}, after a test transfer each way; its agent has run for ${minutes} min`);
}

export const pairing: Check = {
  id: "pairing",
  run(facts) {
    const { agent, pairings, side } = facts;
    const cards = usableCards(facts);
    if (!agent) return facts.cards?.length === 0 ? [] : notChecked("see agent");
    const seen = cardsIn(facts);
    const explain = (card: Card | undefined): Assessment | undefined => {
      const fault = dpusOwnCause(card);
      // No fault on this host explains a DPU agent that is not running.
      const causedBy = fault?.id === "tmfifo" ? TMFIFO : fault?.id === "agent" ? [] : CAUSES;
      return fault && assessmentFrom(fault, causedBy);
    };
    const assessments = pairings.map(
      (each) => explain(seen.find((card) => card.pairing === each)) ?? assess(each, facts),
    );
    if (side === "dpu" || pairings.length >= cards) return assessments;
    const explained = seen.flatMap((card) => (card.pairing ? [] : (explain(card) ?? [])));
    if (pairings.length + explained.length >= cards) return [...assessments, ...explained];
    const causes =
      "the card may be booting or in NIC mode, its agent may be down, or a firewall or certificate may keep it out";
    const summary = `no agent has registered from ${cards - pairings.length} of ${cards} card(s): ${causes}`;
    return [...assessments, ...explained, failure(summary, "run `offramp doctor` on the DPU", CAUSES)];
  },
};

export const dataLink: Check = {
  id: "data-link",
  run: ({ pairings }) =>
    pairings
      .filter(({ state }) => state !== PairingState.UNPAIRED)
      .flatMap(({ warnings, link, dataAddress, peer }) => {
        if (warnings.length === 0) return ok(`${link} to ${peer?.name} at ${dataAddress}`);
        return warnings.map((text) => {
          const [fault, remedy] = text.split("; ") as [string, string];
          return warning(`${peer?.name}: ${fault}`, remedy, ["port", "fabric"]);
        });
      }),
};
