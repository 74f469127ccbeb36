// Decides from the PCI bus whether this machine is a BlueField, a host with BlueField cards, or neither. The first rule
// that matches wins:
//
// 1. dpu: there is a BlueField root bridge.
// 2. dpu: there is a BlueField-1 switch, and no management or recovery function.
// 3. dpu: the machine is 64-bit Arm, and its DMI product or board name contains "BlueField".
// 4. host: there is a network, management or recovery function.
//
// The rules are checked against published listings, and have not run on a card. parts.ts has the device ids.
import { printable } from "../text.js";
import type { Kind, Part, PciFunction } from "./parts.js";
import { readBlueFieldBoard, readBus } from "./sysfs.js";

export interface Card {
  /** 2 for a BlueField-2, and so on. 0 only on a DPU known by a DMI name that gives no number. */
  generation: number;
  /** PCI domain and bus, such as `0000:b1`. Starts with `unknown` when the source does not show it. */
  address: string;
  /** False while the card is in flash recovery. True does not show that the Arm cores are running. */
  usable: boolean;
}

export interface Detection {
  role: "dpu" | "host" | "none";
  /** A host's cards, in order of address. A DPU has one: itself. */
  cards: Card[];
  /** What was seen and what follows from it, as lines that are safe to print. */
  evidence: string[];
}

type Found = PciFunction & { part: Part };

/** `root` is a sysfs mount such as /sys, or its bus/pci/devices folder. Throws if the bus cannot be read. */
export function detectFromSysfs(root: string): Detection {
  return detectFromFunctions(readBus(root), readBlueFieldBoard(root));
}

/** `board` is the DMI name of an Arm machine that calls itself a BlueField. */
export function detectFromFunctions(functions: readonly PciFunction[], board?: string): Detection {
  const found = functions
    .filter((candidate): candidate is Found => candidate.part !== undefined)
    .sort((a, b) => compare(a.bus, b.bus) || compare(a.slot, b.slot));
  const ofKind = (...kinds: Kind[]): Found[] => found.filter(({ part }) => kinds.includes(part.kind));
  const answer = (role: Detection["role"], cards: Card[], ...reasons: string[]): Detection => ({
    role,
    cards,
    evidence: [...found.map(describe), ...reasons].map(printable),
  });
  const dpu = (generation: number, reason: string): Detection => {
    const address = (ofKind("network function")[0] ?? found[0])?.bus ?? "unknown";
    return answer("dpu", [{ generation, address, usable: true }], reason);
  };

  const [root] = ofKind("root bridge");
  if (root) return dpu(root.part.generation, "Only a DPU's own Arm cores see its root bridge.");

  const seenFromHost = ofKind("management function", "flash recovery").length > 0;
  const switches = ofKind("PCIe switch");
  if (!seenFromHost && switches.some(({ part }) => part.generation === 1)) {
    return dpu(1, "A BlueField-1 switch without a management function is the DPU's own view.");
  }

  if (board !== undefined) {
    const generation = found[0]?.part.generation ?? Number(/bluefield[- ]?(\d)\b/i.exec(board)?.[1] ?? 0);
    return dpu(generation, `This is an Arm machine whose DMI name is "${board}".`);
  }

  const cards = cardsOf(ofKind("network function", "management function", "flash recovery"));
  if (cards.length > 0) {
    const reason = seenFromHost
      ? "Only a host sees a card's management or recovery function."
      : "Network functions without a BlueField root bridge are a host's view.";
    const warnings = cards
      .filter(({ usable }) => !usable)
      .map(({ address }) => `The card at ${address} is in flash recovery: unusable until its firmware is restored.`);
    return answer("host", cards, reason, ...warnings);
  }

  const reason =
    switches.length > 0
      ? "A switch alone shows no card: there is no BlueField network, management or recovery function."
      : `No BlueField among ${functions.length} PCI function${functions.length === 1 ? "" : "s"}.`;
  return answer("none", [], reason);
}

/** The functions on one bus count as one card. A Socket Direct card is on two buses, so it counts twice. */
function cardsOf(functions: readonly Found[]): Card[] {
  const cards = new Map<string, Card>();
  for (const { bus, part } of functions) {
    const key = `${bus} ${part.generation}`;
    const card = cards.get(key) ?? { generation: part.generation, address: bus, usable: true };
    if (part.kind === "flash recovery") card.usable = false;
    cards.set(key, card);
  }
  return [...cards.values()];
}

function describe({ bus, slot, part, id }: Found): string {
  return `${bus}:${slot} BlueField-${part.generation} ${part.kind}${id ? ` [${id}]` : ""}`;
}

function compare(a: string, b: string): number {
  return a.length - b.length || Number(a > b) - Number(a < b);
}
