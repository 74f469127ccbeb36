// Reads lspci's output as people paste it. Each line is tried against every format, and other lines are skipped.
// Plain output, -n, -nn, -D, -v, -k, -P, -PP, -m, -mm, -vmm and -tv all work. Prompts, indentation, Markdown, colours
// and letter case make no difference.
import { stripVTControlCharacters } from "node:util";
import { OfframpError } from "../../../common/errors.js";
import { detectFromFunctions, type Detection } from "./detect.js";
import { recognise } from "./lspci-names.js";
import { TreeReader } from "./lspci-tree.js";
import type { PciFunction } from "./parts.js";

/** A function as the listing shows it, before its name is recognised. */
interface Entry {
  line: number;
  bus: string;
  slot: string;
  name: string;
  pciClass?: string;
  placedAsOnDpu?: boolean;
}

const MAX_LINE_LENGTH = 4096;
const REMEDY = "Give the whole output of `lspci -nn`.";

const BUS = "(?:[0-9a-f]{4,8}:)?[0-9a-f]{2}";
const SLOT = String.raw`[01][0-9a-f]\.[0-7]`;
// With -P and -PP, the bridges above a function come first.
const ADDRESS = `${BUS}:${SLOT}(?:/(?:[0-9a-f]{2}:)?${SLOT}){0,16}`;
// Quotes, bullets, code spans and table cells.
const MARKUP = /^[-\s>*`|#"']*/;

/** Plain, -n, -nn, -D, -v and -k: `b1:00.0 Ethernet controller: `, with the name to follow. */
const ROW = new RegExp(String.raw`\b(${ADDRESS}) (\w[-\w /().,+[\]]{0,80}): `, "g");
/** -m and -mm: `b1:00.0 "class" "vendor" "device"`. */
const QUOTED_ROW = new RegExp(String.raw`^(${ADDRESS}) "([^"]*)" "((?:[^"\\]|\\.)*)" "((?:[^"\\]|\\.)*)`);
/** -vmm; and -vm, which says `Device:` for `Slot:`. */
const RECORD_START = new RegExp(`^(?:slot|device): (${ADDRESS})$`);
const RECORD_FIELD = /^(class|vendor|device): (.*)/;

/** Throws if the text has no PCI line, or lacks what would decide the answer. */
export function detectFromListing(text: string): Detection {
  const functions = new Map<string, PciFunction>();
  let placedAsOnDpu = false;
  for (const entry of entriesOf(text)) {
    const { line, bus, slot, name, pciClass } = entry;
    const known = recognise(name, pciClass);
    if (known === "cut") throw refusal(`the device name on line ${line} is cut short, and may be a BlueField's.`);
    if (known.part?.kind === "network function" && entry.placedAsOnDpu) placedAsOnDpu = true;
    // The same function is often pasted twice, in two formats.
    functions.set(`${bus}:${slot} ${known.part?.kind}`, { bus, slot, ...known });
  }
  if (functions.size === 0) throw refusal("no line names a PCI device.");

  const detection = detectFromFunctions([...functions.values()]);
  const networkOnly = [...functions.values()].every(
    ({ part }) => part?.kind !== "management function" && part?.kind !== "flash recovery",
  );
  if (detection.role === "host" && networkOnly && detection.cards.length === 1) {
    if (placedAsOnDpu) throw refusal("this tree could be a DPU's or a host's, because `lspci -t` names no bridges.");
    detection.evidence.push("A DPU's own listing would look the same with its bridges filtered out.");
  }
  return detection;
}

function* entriesOf(text: string): Generator<Entry> {
  const tree = new TreeReader();
  let record: Record<string, string> | undefined;
  for (const [index, raw] of text.split("\n").entries()) {
    if (!raw) continue;
    const line = index + 1;
    if (raw.length > MAX_LINE_LENGTH) throw refusal(`line ${line} is longer than any that lspci prints.`);
    // NULs are what remains of UTF-16 without a byte order mark.
    const drawn = stripVTControlCharacters(raw.replace(/[\0\u200b\ufeff]/g, "")).toLowerCase();
    const leaf = tree.read(drawn);
    if (leaf) {
      yield { ...leaf, line, name: squeeze(leaf.name) };
      continue;
    }

    const content = squeeze(drawn.replace(MARKUP, ""));
    const [, address, pciClass, vendor = "", device = ""] = QUOTED_ROW.exec(content) ?? [];
    const [, start] = RECORD_START.exec(content) ?? [];
    const [, field, value = ""] = RECORD_FIELD.exec(content) ?? [];
    if (address) {
      yield { line, ...locate(address), pciClass, name: joinName(vendor, device) };
    } else if (start) {
      record = { address: start };
    } else if (record?.address && field === "device") {
      yield { line, ...locate(record.address), pciClass: record.class, name: joinName(record.vendor ?? "", value) };
      record = undefined;
    } else if (record && field) {
      record[field] = value;
    } else {
      yield* rowsOf(content, line);
    }
  }
}

/** Usually one row; more where the paste lost its line breaks. */
function* rowsOf(content: string, line: number): Generator<Entry> {
  const rows = [...content.matchAll(ROW)];
  for (const [index, row] of rows.entries()) {
    const [head, address = "", pciClass] = row;
    const [name = ""] = content.slice(row.index + head.length, rows[index + 1]?.index).split("subsystem:");
    // After a host name or a line number, a row is hard to tell from a time in a log, so it must name the vendor.
    if (row.index === 0 || /^mell|\b15b3:/.test(name)) yield { line, ...locate(address), pciClass, name: name.trim() };
  }
}

function locate(address: string): { bus: string; slot: string } {
  const steps = address.split("/");
  const domain = /^([0-9a-f]{4,}):/.exec(address)?.[1] ?? "0000";
  const number = steps.at(-1)?.split(":").at(-2);
  // -P gives the path to a bus, but not its number.
  const bus = number ? `${domain}:${number}` : `unknown (below ${steps.slice(0, -1).join("/")})`;
  return { bus, slot: address.slice(-4) };
}

/** Makes the separate fields of the machine-readable formats read like a plain row's name. */
function joinName(vendor: string, device: string): string {
  const [vendorId, deviceId] = [vendor, device].map((field) =>
    /(?:^|^vendor |^device |\[)([0-9a-f]{4})]?$/.exec(field),
  );
  return vendorId && deviceId ? `${vendorId[1]}:${deviceId[1]}` : `${vendor} ${device}`.trim();
}

function squeeze(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}

function refusal(cause: string): OfframpError {
  return new OfframpError("INVALID_ARGUMENT", `cannot use the listing: ${cause} ${REMEDY}`);
}
