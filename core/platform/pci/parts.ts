// Which PCI functions belong to a BlueField. Ids and names are those of the PCI ID Repository (pci.ids).

export const MELLANOX = 0x15b3;

/**
 * What a function is for. Only the DPU sees its root bridge; only the host sees the management (rshim) and recovery
 * functions; both see the card's switch and its network functions.
 */
export type Kind = "root bridge" | "PCIe switch" | "network function" | "management function" | "flash recovery";

export interface Part {
  generation: number;
  kind: Kind;
}

/** One function on a bus, read from sysfs or from a listing. */
export interface PciFunction {
  /** Domain and bus, such as `0000:b1`. */
  bus: string;
  /** Device and function, such as `00.2`. */
  slot: string;
  /** Absent unless the function is part of a BlueField. */
  part?: Part;
  /** `15b3:a2d6`, where the source gives ids. */
  id?: string;
}

// Virtual functions, and the ids that BlueField shares with ConnectX (197c, 2025, 2300), prove nothing and are left
// out. The ids of BlueField-4's root bridge are inferred from their names.
const DEVICE_IDS: Record<Kind, Record<number, number[]>> = {
  "root bridge": { 1: [0xa2d0, 0xa2d1], 2: [0xa2d4, 0xa2d5], 3: [0xa2d7, 0xa2d8, 0xa2da, 0xa2db], 4: [0xa2dd, 0xa2de] },
  "PCIe switch": { 1: [0x1975], 2: [0x1978], 3: [0x197a, 0x197b] },
  "network function": { 1: [0xa2d2], 2: [0xa2d6], 3: [0xa2d9, 0xa2dc], 4: [0xa2df] },
  "management function": { 1: [0xc2d2], 2: [0xc2d3], 3: [0xc2d4, 0xc2d5], 4: [0xc2d6] },
  "flash recovery": { 1: [0x0211], 2: [0x0214, 0x0215], 3: [0x021a, 0x021b, 0x021c, 0x021d], 4: [0x0220, 0x0221] },
};

const PARTS = new Map<number, Part>();
for (const [kind, generations] of Object.entries(DEVICE_IDS)) {
  for (const [generation, ids] of Object.entries(generations)) {
    for (const id of ids) PARTS.set(id, { generation: Number(generation), kind: kind as Kind });
  }
}

export function identify(vendor: number, device: number): Pick<PciFunction, "part" | "id"> {
  const id = [vendor, device].map((half) => half.toString(16).padStart(4, "0")).join(":");
  return { id, part: vendor === MELLANOX ? PARTS.get(device) : undefined };
}
