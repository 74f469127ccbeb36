import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { detectFromSysfs } from "../../../../../core/platform/pci/detect.js";
import { folderOf, summary, sysfsOf } from "./machines.js";

const card = ["0000:17:00.0 15b3:a2d6", "0000:17:00.1 15b3:a2d6", "0000:17:00.2 15b3:c2d3"];

test.each([
  ["a host", card, "host 2@0000:17"],
  ["a host without the management function", ["0000:17:00.0 15b3:a2dc"], "host 3@0000:17"],
  ["a host with only the management function", ["0000:17:00.1 15b3:c2d6"], "host 4@0000:17"],
  ["a host that sees the card's switch", ["0000:15:00.0 15b3:1978", ...card], "host 2@0000:17"],
  ["one bus number in two domains", [...card, "10000:17:00.0 15b3:a2d9"], "host 2@0000:17 3@10000:17"],
  ["virtual functions", [...card, "0000:17:00.3 15b3:101e", "0000:18:00.0 15b3:101e"], "host 2@0000:17"],
  ["flash recovery", [...card, "0000:65:00.0 15b3:021c"], "host 2@0000:17 3@0000:65!"],
  ["a DPU", ["0000:00:00.0 15b3:a2da", "0000:01:00.0 15b3:197b", "0000:03:00.0 15b3:a2dc"], "dpu 3@0000:03"],
  [
    "two buses of a DPU",
    ["0000:00:00.0 15b3:a2d5", "0000:03:00.0 15b3:a2d6", "0000:04:00.0 15b3:a2d6"],
    "dpu 2@0000:03",
  ],
  ["a BlueField-1", ["0000:01:00.0 15b3:1975", "0000:03:00.0 15b3:a2d2"], "dpu 1@0000:03"],
  ["a BlueField-1's host", ["0000:01:00.0 15b3:1975", "0000:03:00.2 15b3:c2d2"], "host 1@0000:03"],
  ["ConnectX", ["0000:01:00.0 15b3:197c", "0000:02:00.0 15b3:2025", "0000:03:00.0 15b3:1021"], "none"],
  ["a switch alone", ["0000:01:00.0 15b3:1978"], "none"],
  ["another vendor's a2d6", ["0000:01:00.0 8086:a2d6"], "none"],
  ["an empty bus", [], "none"],
])("%s", (_, functions, expected) => {
  const detection = detectFromSysfs(sysfsOf(functions));
  expect(summary(detection)).toBe(expected);
  expect(detection.evidence).not.toEqual([]);
});

test("the evidence names a card in flash recovery", () => {
  expect(detectFromSysfs(sysfsOf(["0000:65:00.0 15b3:0214"])).evidence).toEqual([
    "0000:65:00.0 BlueField-2 flash recovery [15b3:0214]",
    expect.stringContaining("host"),
    expect.stringMatching(/0000:65 .*unusable/),
  ]);
});

test("a virtual function on the next bus is not a second card, whatever its id", () => {
  const root = sysfsOf([...card, "0000:18:00.0 15b3:a2d6"]);
  symlinkSync("../0000:17:00.0", join(root, "bus/pci/devices/0000:18:00.0/physfn"));
  expect(summary(detectFromSysfs(root))).toBe("host 2@0000:17");
});

test.each([
  ["aarch64", "product_name", "BLUEFIELD DPU", ["0002:01:00.0 15b3:a2df"], "dpu 4@0002:01"],
  ["aarch64", "board_name", "BlueField-4 \x1b[2J", [], "dpu 4@unknown"],
  ["aarch64", "board_name", "BlueField SoC", [], "dpu 0@unknown"],
  ["aarch64", "product_name", "Altra Server", card, "host 2@0000:17"],
  ["x86", "product_name", "BlueField test rig", card, "host 2@0000:17"],
])("DMI on %s with %s %j", (cpu, file, name, functions, expected) => {
  const others = { "devices/system/cpu/modalias": `cpu:type:${cpu}:feature:,0000\n`, [`class/dmi/id/${file}`]: name };
  const detection = detectFromSysfs(sysfsOf(functions, others));
  expect(summary(detection)).toBe(expected);
  expect(detection.evidence.join()).not.toContain("\x1b");
});

test("the devices folder is accepted as the root", () => {
  expect(summary(detectFromSysfs(join(sysfsOf(card), "bus/pci/devices")))).toBe("host 2@0000:17");
});

test("an unreadable bus is an error, not none", () => {
  const dangling = sysfsOf([]);
  symlinkSync("../../../devices/gone", join(dangling, "bus/pci/devices/0000:17:00.0"));
  const roots = [
    dangling,
    folderOf({}),
    join(folderOf({}), "missing"),
    join(folderOf({ file: "" }), "file"),
    folderOf({ "bus/pci/devices/0000:17:00.0/vendor": "0x15b3\n" }),
    sysfsOf(["0000:17:00.0 15b3:junk"]),
  ];
  for (const root of roots) expect(() => detectFromSysfs(root)).toThrow(`cannot read the PCI bus under ${root}`);
});
