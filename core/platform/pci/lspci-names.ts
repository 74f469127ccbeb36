// Recognises a PCI function from the name that lspci prints, with any version of pci.ids.
import { MELLANOX, identify, type Kind, type PciFunction } from "./parts.js";

const CHIPS = { mt416842: 1, mt42822: 2, mt43162: 3, mt43244: 3, "bf4 family": 4 };

// The first match wins. The patterns are word stems, because pci.ids itself has "management interfac".
const KIND_BY_NAME: [RegExp, Kind | undefined][] = [
  [/emulated|multicore|auxiliary|virtual|\bvf\b/, undefined],
  [/flash/, "flash recovery"],
  [/crypto/, "root bridge"],
  [/pcie/, "PCIe switch"],
  [/manage/, "management function"],
  [/integrated/, "network function"],
];

/**
 * `name` is vendor and device as lspci prints them, in lower case. "cut" means that it may be part of a BlueField,
 * but too much of it is missing to say which.
 */
export function recognise(name: string, pciClass = ""): Pick<PciFunction, "part" | "id"> | "cut" {
  const [, vendor, device] = /\b([0-9a-f]{4}):([0-9a-f]{4})\b/.exec(name) ?? [];
  if (vendor && device) return identify(parseInt(vendor, 16), parseInt(device, 16));

  const unnamed = /^mellanox technologies (?:unknown )?device ([0-9a-f]{4})\b/.exec(name)?.[1];
  if (unnamed) return identify(MELLANOX, parseInt(unnamed, 16));

  const chip = Object.entries(CHIPS).find(([known]) => name.includes(known));
  const generation = chip?.[1] ?? Number(/bluefield-([2-4])\b/.exec(name)?.[1]);
  if (!generation) return endsBeforeChip(name) ? "cut" : {};

  const match = KIND_BY_NAME.find(([pattern]) => pattern.test(name));
  const kind = match ? match[1] : kindByClass(pciClass, name);
  if (kind) return { part: { generation, kind } };
  return match ? {} : "cut";
}

/** For a name that lspci, a pager or a line wrap has cut. */
function kindByClass(pciClass: string, name: string): Kind | undefined {
  // BlueField-1 alone has virtual functions that bear its name.
  if (/^(ethernet|infiniband|network)/.test(pciClass) && !name.includes("mt416842")) return "network function";
  if (pciClass.startsWith("dma")) return "management function";
  if (!pciClass.startsWith("pci bridge")) return undefined;
  if (/mt\d+ b/.test(name)) return "root bridge";
  return /mt\d+ f/.test(name) ? "PCIe switch" : undefined;
}

function endsBeforeChip(name: string): boolean {
  const start = name.replace(/ ?(\.\.\.|…|>)$/, "");
  if (!start.startsWith("mell")) return false;
  return [...Object.keys(CHIPS), "device a2d", "device c2d"].some((rest) =>
    `mellanox technologies ${rest}`.startsWith(start),
  );
}
