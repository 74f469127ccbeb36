// Made-up machines, and sysfs trees of them.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";

/** A new folder holding `files`, removed after the test. */
export function folderOf(files: Record<string, string | Uint8Array>) {
  const root = mkdtempSync(join(tmpdir(), "offramp-pci-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}

/** Each function is written `0000:17:00.0 15b3:a2d6`. */
export function sysfsOf(functions: string[], others: Record<string, string> = {}) {
  const files = functions.flatMap((line) => {
    const [address, id] = line.split(" ");
    const [vendor, device] = id.split(":");
    return [
      [`bus/pci/devices/${address}/vendor`, `0x${vendor}\n`],
      [`bus/pci/devices/${address}/device`, `0x${device}\n`],
    ];
  });
  return folderOf({ "bus/pci/devices/.keep": "", ...Object.fromEntries(files), ...others });
}

/** A detection in one line, such as `host 2@0000:17`. An unusable card ends in `!`. */
export function summary({ role, cards }) {
  return [role, ...cards.map((card) => `${card.generation}@${card.address}${card.usable ? "" : "!"}`)].join(" ");
}
