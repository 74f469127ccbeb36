// Formats `offramp status`.
import { printable } from "../../core/platform/text.js";
import { expiryWarning } from "../../core/platform/tls/expiry.js";
import { PairingState, Side, type AgentStatus, type GetStatusResponse, type Pairing } from "../../common/api.js";
import { nameOf } from "../../common/names.js";
import { formatBytes } from "../../common/units.js";
import { formatPools } from "../segments/format.js";
import { formatTable } from "../table.js";

const HEADINGS = ["NODE", "SIDE", "NAME", "STATE", "CARD", "ADDRESS", "CPU", "LOAD", "MEMORY FREE", "VERSION"];

function row({ node, side, name, cards, address, inventory, load, version }: AgentStatus, state: string): string[] {
  return [
    node,
    nameOf(Side, side),
    name,
    load?.draining ? `${state}, draining` : state,
    cards.map(({ generation }) => (generation ? `BlueField-${generation}` : "BlueField")).join(", ") || "none",
    address,
    inventory ? `${inventory.cores} x ${inventory.cpu || inventory.architecture}` : "-",
    load ? `${load.cpuPercent.toFixed(0)}%` : "-",
    load && inventory ? `${formatBytes(load.memoryAvailableBytes)} of ${formatBytes(inventory.memoryBytes)}` : "-",
    version,
  ];
}

const stateOf = ({ state, link }: Pairing): string =>
  nameOf(PairingState, state) +
  (state === PairingState.UNPAIRED ? "" : ` (${link}${link === "dma" ? ", emulated" : ""})`);

function notesOn({ agent, pairings }: GetStatusResponse): string[] {
  const { name, cards, side } = agent!;
  const notes = pairings.flatMap(({ peer, reason, warnings, whyNotRdma }) =>
    [reason, ...warnings, whyNotRdma && `the data link is not RDMA: ${whyNotRdma}`]
      .filter(Boolean)
      .map((note) => `${side === Side.HOST ? peer!.name : name}: ${note}`),
  );
  if (side === Side.HOST && pairings.length < cards.length) {
    notes.push(
      `${name}: ${cards.length - pairings.length} of its ${cards.length} card(s) have not registered; check that an agent runs there, and that tmfifo is up`,
    );
  }
  for (const each of [agent!, ...pairings.flatMap(({ peer }) => peer ?? [])]) {
    const warning = expiryWarning(each.certificateExpiresMs);
    if (warning) notes.push(`${each.name}: ${warning}`);
    for (const { count, whyNotRdma } of each.load?.fabric ?? [])
      if (whyNotRdma) notes.push(`${each.name}: ${count} of its links to other nodes are not RDMA: ${whyNotRdma}`);
  }
  return notes;
}

/** A row for each agent and each of its pairings, then the pools and any warnings. */
export function formatAgents(answers: readonly GetStatusResponse[]): string {
  if (answers.length === 0) return "";
  const rows = answers.flatMap(({ agent, pairings }) => [
    row(agent!, "serving"),
    ...pairings.flatMap((pairing) => (pairing.peer ? [row(pairing.peer, stateOf(pairing))] : [])),
  ]);
  const notes = answers.flatMap(notesOn).map(printable);
  const agents = answers.flatMap(({ agent, pairings }) => [agent, ...pairings.map(({ peer }) => peer)]);
  const pools = agents.flatMap((agent) => agent?.load?.pool ?? []);
  return [
    formatTable([HEADINGS, ...rows]),
    ...(pools.length > 0 ? ["", formatPools(pools)] : []),
    ...(notes.length > 0 ? ["", ...notes] : []),
  ].join("\n");
}
