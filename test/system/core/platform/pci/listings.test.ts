// The real lspci prints made-up buses in each of its formats, and each must give the bus's known answer.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { detectFromListing } from "../../../../../core/platform/pci/lspci.js";
import { folderOf, summary } from "../../../../unit/core/platform/pci/machines.js";

/** Each function is `address vendor:device class`; a bridge adds the buses below it. The result is for `lspci -F`. */
function dumpOf(functions: string[]) {
  const blocks = functions.map((line) => {
    const [address, id, pciClass, buses] = line.split(" ");
    const config = Buffer.alloc(64);
    id.split(":").forEach((half, index) => config.writeUInt16LE(parseInt(half, 16), 2 * index));
    config[0x08] = 1;
    config.writeUInt16LE(parseInt(pciClass, 16), 0x0a);
    if (buses) {
      config[0x0e] = 1;
      config.write(address.split(":")[1] + buses.replace("-", ""), 0x18, "hex");
    } else {
      // A root bridge's id as the subsystem, which must not count.
      config.write("b315daa2", 0x2c, "hex");
    }
    const rows = [0, 1, 2, 3].map(
      (row) => `${row}0:${config.toString("hex", 16 * row, 16 * row + 16).replace(/../g, " $&")}`,
    );
    return `${address} made up\n${rows.join("\n")}\n`;
  });
  return join(folderOf({ dump: blocks.join("\n") }), "dump");
}

function lspci(dump: string, ...options: string[]) {
  return execFileSync("lspci", ["-F", dump, ...options], { encoding: "utf8", stdio: "pipe", timeout: 30_000 });
}

const machines = {
  "host 2@0000:03 3@0000:05! 4@0001:03": [
    "0000:00:00.0 8086:09a2 0600",
    "0000:00:02.0 8086:347a 0604 01-04",
    "0000:01:00.0 15b3:1978 0604 02-04",
    "0000:02:00.0 15b3:1978 0604 03-03",
    "0000:02:01.0 15b3:1978 0604 04-04",
    "0000:03:00.0 15b3:a2d6 0200",
    "0000:03:00.1 15b3:a2d6 0207",
    "0000:03:00.2 15b3:c2d3 0801",
    "0000:03:01.0 15b3:101e 0200",
    "0000:04:00.0 10de:20b9 0302",
    "0000:00:03.0 8086:347a 0604 05-05",
    "0000:05:00.0 15b3:021c 0580",
    "0001:00:01.0 8086:347a 0604 03-03",
    "0001:03:00.0 15b3:a2df 0200",
  ],
  "dpu 3@0000:03": [
    "0000:00:00.0 15b3:a2da 0604 01-03",
    "0000:01:00.0 15b3:197b 0604 02-03",
    "0000:02:00.0 15b3:197b 0604 03-03",
    "0000:03:00.0 15b3:a2dc 0200",
    "0000:03:00.1 15b3:a2dc 0200",
  ],
  none: ["0000:00:01.0 15b3:197c 0604 01-01", "0000:01:00.0 15b3:1021 0200", "0000:00:1f.0 8086:a2d6 0601"],
};

const formats = ["-b", "-D", "-v", "-vvv", "-k", "-x", "-PP", "-m", "-mm", "-vm", "-vmm", "-tv"];
const databases = {
  "the installed pci.ids": undefined,
  "an old pci.ids": "15b3  Mellanox Technologies\n",
  "an empty pci.ids": "",
};

describe.each(Object.entries(databases))("with %s", (_, ids) => {
  describe.each(Object.entries(machines))("%s", (expected, functions) => {
    test.each(formats)("lspci %s, also with -n and -nn", (format) => {
      const dump = dumpOf(functions);
      const database = ids === undefined ? [] : ["-O", "hwdb.disable=1", "-i", join(folderOf({ ids }), "ids")];
      for (const numbers of [[], ["-n"], ["-nn"]]) {
        const listing = lspci(dump, format, ...numbers, ...database);
        const detect = () => summary(detectFromListing(listing));
        if (format === "-tv" && expected.startsWith("dpu")) expect(detect, listing).toThrow("names no bridges");
        else expect(detect(), listing).toBe(expected);
      }
    });
  });
});

test("every Mellanox device means the same by name as by id", () => {
  const ranges = [0x0200, 0x1000, 0x1960, 0x2000, 0x2300, 0x6000, 0xa2c0, 0xc2c0];
  const ids = ranges.flatMap((first) => Array.from({ length: 64 }, (_, offset) => first + offset));
  const hex = (value: number) => value.toString(16).padStart(4, "0");
  const dump = dumpOf(ids.map((id, domain) => `${hex(domain)}:01:00.0 15b3:${hex(id)} 0200`));
  const meanings = (...options: string[]) =>
    lspci(dump, ...options)
      .trim()
      .split("\n")
      .map((row) => detectFromListing(row).evidence[0].replace(/ \[.*/, ""));
  expect(meanings()).toEqual(meanings("-n"));
  expect(meanings().filter((meaning) => meaning.includes("BlueField-"))).toHaveLength(33);
});
