import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { detectFromListing } from "../../../../../core/platform/pci/lspci.js";
import { OfframpError } from "../../../../../common/errors.js";
import { summary } from "./machines.js";

const VENDOR = "Mellanox Technologies";
const NIC = "MT43244 BlueField-3 integrated ConnectX-7 network controller";
const RSHIM = "MT43244 BlueField-3 SoC Management Interface";
const answer = (...lines: string[]) => summary(detectFromListing(lines.join("\n")));

// The same two cards in each format.
const rows = (row: (bus: string) => string) => `${row("2a")}\n${row("9c")}`;
const formats = {
  plain: rows((bus) => `${bus}:00.0 Ethernet controller: ${VENDOR} ${NIC} (rev 01)`),
  "old pci.ids": rows((bus) => `${bus}:00.0 Ethernet controller: ${VENDOR} Device a2dc (rev 01)`),
  "-n": rows((bus) => `${bus}:00.0 0200: 15b3:a2dc (rev 01)`),
  "-Dnn": rows((bus) => `0000:${bus}:00.2 DMA controller [0801]: ${VENDOR} ${RSHIM} [15b3:c2d5]`),
  "-PP": rows((bus) => `00:02.0/${bus}:00.0 0200: 15b3:a2dc`),
  "-k": rows((bus) => `${bus}:00.0 0200: 15b3:a2dc\n\tSubsystem: 15b3:a2da\n\tKernel driver in use: mlx5_core`),
  "-mm": rows((bus) => `${bus}:00.0 "Ethernet controller" "${VENDOR}" "${NIC}" -r01 "${VENDOR}" "Device a2da"`),
  "-vmm": rows((bus) => `Slot:\t${bus}:00.0\nClass:\t0200\nVendor:\t15b3\nDevice:\ta2dc\nSDevice:\ta2da\n`),
  "-tv": [
    "-[0000:00]-+-00.0  Intel Corporation Device 09a2",
    `           +-02.0-[2a]--+-00.0  ${VENDOR} ${NIC}`,
    `           |            \\-00.1  ${VENDOR} ${RSHIM}`,
    `           \\-03.0-[9a-9c]----00.0-[9b-9c]----01.0-[9c]----00.0  ${VENDOR} ${NIC}`,
  ].join("\n"),
};

const pastes: Record<string, (text: string) => string> = {
  "as printed": (text) => text,
  "with prompts": (text) => `me@node7:~$ lspci -s 17:00.0 | grep 'BlueField-2 SoC Crypto'\n${text}\nme@node7:~$ `,
  indented: (text) => text.replace(/^/gm, "    "),
  quoted: (text) => text.replace(/^/gm, "> > "),
  fenced: (text) => `It says:\n\`\`\`console\n${text}\n\`\`\``,
  coloured: (text) => text.replace(/ella|15b3/g, "\x1b[01;31m\x1b[K$&\x1b[m\x1b[K"),
  "in upper case": (text) => text.toUpperCase(),
  "with spaces squeezed": (text) => text.replace(/[ \t]+/g, " "),
  "with no-break spaces": (text) => text.replaceAll(" ", "\u00a0"),
  "double-spaced": (text) => text.replaceAll("\n", " \n\n"),
  twice: (text) => `${text}\n${text}`,
};

describe.each(Object.entries(formats))("%s", (_, text) => {
  test.each(Object.entries(pastes))("%s", (_, paste) => expect(answer(paste(text))).toBe("host 3@0000:2a 3@0000:9c"));
});

test("rows survive a prefix, or the loss of their line breaks", () => {
  for (const text of [formats.plain.replace(/^/gm, "node7: "), formats.plain.replace("\n", " ")]) {
    expect(answer(text)).toBe("host 3@0000:2a 3@0000:9c");
  }
});

test("a subsystem is not a device", () => {
  expect(answer("2a:00.0 Ethernet controller: Acme Device a2dc", `\tSubsystem: ${VENDOR} ${NIC}`)).toBe("none");
});

test("ids outrank names", () => {
  expect(answer(`2a:00.0 Ethernet controller [0200]: ${VENDOR} ${NIC} [15b3:1021]`)).toBe("none");
});

test("a cut name is read by its class, or refused", () => {
  const nic = `03:00.0 Ethernet controller: ${VENDOR} MT43244 BlueField-3 int...`;
  expect(answer(nic)).toBe("host 3@0000:03");
  expect(answer(`00:00.0 PCI bridge: ${VENDOR} MT43244 BlueField-3 SoC`, nic)).toBe("dpu 3@0000:03");
  expect(answer(`01:00.0 PCI bridge: ${VENDOR} MT43244 Family [Blue...`, nic)).toBe("host 3@0000:03");
  expect(() => answer(nic, `00:00.0 PCI bridge: ${VENDOR} MT43...`)).toThrow("line 2 is cut short");
  expect(answer(`03:00.0 Ethernet controller: ${VENDOR} MT2892 Fam...`)).toBe("none");
});

test("a filtered tree still counts its cards", () => {
  const rshim = ` |        \\-00.2  ${VENDOR} ${RSHIM}`;
  expect(answer(rshim, rshim)).toBe("host 3@unknown-1 3@unknown-2");
  const nic = ` |  \\-01.0-[05]----00.0  ${VENDOR} ${NIC}`;
  expect(answer(nic, nic)).toMatch(/^host 3@0000:05 3@unknown-\d$/);
});

test("a tree that could be a DPU's is refused, not taken for a host's", () => {
  const first = `-[0000:00]---00.0-[01-03]----00.0-[02-03]----00.0-[03]--+-00.0  ${VENDOR} ${NIC}`;
  const last = (name: string) => `${" ".repeat(56)}\\-00.1  ${VENDOR} ${name}`;
  expect(() => answer(first, last(NIC))).toThrow("names no bridges");
  expect(answer(first, last(RSHIM))).toBe("host 3@0000:03");
});

test.each([
  "",
  "$ lspci | grep BlueField\n$",
  "bash: lspci: command not found",
  "10:12:13.5 INFO: started",
  "mlx5_core 0000:2a:00.0: firmware version: 32.39.1002",
  "-[0000:00]-+-00.0\n           \\-02.0-[2a]----00.0",
  `\tSubsystem: ${VENDOR} ${NIC}`,
])("%j has no PCI line", (text) => expect(() => answer(text)).toThrow("no line names a PCI device"));

test("damaged listings get a printable answer or a clean error", () => {
  const edit = fc.tuple(fc.nat(), fc.nat(30), fc.string({ unit: "binary", maxLength: 4 }));
  const listings = fc.array(fc.constantFrom(...Object.values(formats)), { maxLength: 3 });
  const property = fc.property(listings, fc.array(edit), (parts, edits) => {
    let text = parts.join("\n");
    for (const [seed, removed, inserted] of edits) {
      const at = seed % (text.length + 1);
      text = text.slice(0, at) + inserted + text.slice(at + removed);
    }
    let detection;
    try {
      detection = detectFromListing(text);
    } catch (error) {
      return error instanceof OfframpError && error.code === "INVALID_ARGUMENT";
    }
    expect(detection.cards.length === 0).toBe(detection.role === "none");
    expect(detection.evidence.join()).toMatch(/^[ -~]+$/);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});
