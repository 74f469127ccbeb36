// The sysfs trees that the lab's agents detect their side from: a BlueField-2, as each side sees it.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

type PciFunction = readonly [address: string, vendor: string, device: string, classCode: string];

const MELLANOX = "15b3";
const HOST_BRIDGE: PciFunction = ["0000:00:00.0", "8086", "09a2", "060000"];

const ports = (bus: string): PciFunction[] => [
  [`0000:${bus}:00.0`, MELLANOX, "a2d6", "020000"],
  [`0000:${bus}:00.1`, MELLANOX, "a2d6", "020000"],
];

function write(sysfs: string, functions: readonly PciFunction[]): void {
  for (const [address, vendor, device, classCode] of functions) {
    const folder = join(sysfs, "bus/pci/devices", address);
    mkdirSync(folder, { recursive: true });
    for (const [file, id] of Object.entries({ vendor, device, class: classCode })) {
      writeFileSync(join(folder, file), `0x${id}\n`);
    }
  }
}

/** Each card shows two network ports and its management function. */
export function writeHostTree(sysfs: string, cards: number): void {
  const buses = Array.from({ length: cards }, (_, card) => (3 + card).toString(16).padStart(2, "0"));
  const card = (bus: string): PciFunction[] => [...ports(bus), [`0000:${bus}:00.2`, MELLANOX, "c2d3", "080100"]];
  write(sysfs, [HOST_BRIDGE, ...buses.flatMap(card)]);
}

/** The SoC's root bridge, two inner bridges, and the ports. */
export function writeDpuTree(sysfs: string): void {
  write(sysfs, [
    ["0000:00:00.0", MELLANOX, "a2d4", "060400"],
    ["0000:01:00.0", MELLANOX, "1978", "060400"],
    ["0000:02:00.0", MELLANOX, "1978", "060400"],
    ...ports("03"),
  ]);
}
