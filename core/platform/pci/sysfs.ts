// Reads the PCI bus from sysfs, which needs neither root nor lspci.
import { existsSync, lstatSync, readFileSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { OfframpError, messageOf } from "../../../common/errors.js";
import { decodeText, printable } from "../text.js";
import { identify, type PciFunction } from "./parts.js";

const ADDRESS = /^([0-9a-f]{4,8}:[0-9a-f]{2}):([01][0-9a-f]\.[0-7])$/i;
// An attribute is at most one page, and some BlueField images have 64 KiB pages.
const MAX_ATTRIBUTE_BYTES = 64 * 1024;

/** The physical functions under `root`: a sysfs mount, or its bus/pci/devices folder. */
export function readBus(root: string): PciFunction[] {
  try {
    const folder = devicesFolder(root);
    return readdirSync(folder)
      .sort()
      .flatMap((name) => readFunction(folder, name) ?? []);
  } catch (cause) {
    const remedy = "Detection needs a readable sysfs, such as /sys, or its bus/pci/devices folder";
    const message = `cannot read the PCI bus under ${root}: ${messageOf(cause)}. ${remedy}.`;
    throw new OfframpError("UNAVAILABLE", printable(message), { cause });
  }
}

/** The DMI product or board name, if the machine is 64-bit Arm and the name says BlueField. */
export function readBlueFieldBoard(root: string): string | undefined {
  // The tree may be a copy from another machine, so its CPU type takes precedence over this process's.
  const cpu = optionalAttribute(join(root, "devices/system/cpu/modalias"));
  if (!(cpu ? cpu.startsWith("cpu:type:aarch64") : process.arch === "arm64")) return undefined;
  return ["product_name", "board_name"]
    .map((name) => optionalAttribute(join(root, "class/dmi/id", name)))
    .find((name) => /bluefield/i.test(name));
}

function devicesFolder(root: string): string {
  const names = readdirSync(root);
  return !names.includes("bus") && names.some((name) => ADDRESS.test(name)) ? root : join(root, "bus/pci/devices");
}

function readFunction(folder: string, name: string): PciFunction | undefined {
  const [, bus, slot] = ADDRESS.exec(name.toLowerCase()) ?? [];
  const path = join(folder, name);
  // SR-IOV virtual functions can spill onto the next bus, where they would pass for another card.
  if (!bus || !slot || existsSync(join(path, "physfn"))) return undefined;
  try {
    return { bus, slot, ...identify(readId(join(path, "vendor")), readId(join(path, "device"))) };
  } catch (error) {
    const unplugged = !lstatSync(path, { throwIfNoEntry: false });
    if (unplugged) return undefined;
    throw error;
  }
}

function readId(path: string): number {
  const text = attribute(path);
  if (!/^(0x)?[0-9a-f]{4}$/i.test(text)) throw new Error(`${path} holds "${text.slice(0, 20)}", not an id like 0x15b3`);
  return parseInt(text, 16);
}

function attribute(path: string): string {
  const stats = statSync(path);
  if (!stats.isFile() || stats.size > MAX_ATTRIBUTE_BYTES) throw new Error(`${path} is not a sysfs attribute`);
  return decodeText(readFileSync(path)).trim();
}

function optionalAttribute(path: string): string {
  try {
    return attribute(path);
  } catch {
    return "";
  }
}
