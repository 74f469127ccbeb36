import { createReadStream } from "node:fs";
import { Command, Option } from "commander";
import type { Detection } from "../../core/platform/pci/detect.js";
import { decodeText, printable } from "../../core/platform/text.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { formatTable } from "../table.js";

// `lspci -vvv` prints about 5 KiB a function, so this holds a few thousand.
const MAX_LISTING_MIB = 16;

const HEADLINES: Record<Detection["role"], string> = {
  dpu: "this is a BlueField DPU",
  host: "this machine hosts BlueField",
  none: "no BlueField found",
};

const NOTES = `
Detection needs neither root nor lspci. The exit status is 0 for any answer,
1 for an unreadable bus, and 2 for an unusable listing.
To check another machine:  ssh node7 lspci -nn | offramp detect --lspci -`;

export const detectCommand = new Command("detect")
  .description("say whether this machine is a BlueField DPU, a host with BlueField cards, or neither")
  .addOption(new Option("--sysfs <dir>", "read this sysfs tree, or its bus/pci/devices folder").default("/sys"))
  .addOption(new Option("--lspci <file>", "read saved lspci output instead; - is standard input").conflicts("sysfs"))
  .option("--json", "print the answer as JSON: {role, cards: [{generation, address, usable}], evidence}")
  .addHelpText("after", NOTES)
  .action(async ({ sysfs, lspci, json }: { sysfs: string; lspci?: string; json?: boolean }) => {
    const detection =
      lspci === undefined
        ? (await import("../../core/platform/pci/detect.js")).detectFromSysfs(sysfs)
        : (await import("../../core/platform/pci/lspci.js")).detectFromListing(await readListing(lspci));
    console.log(json ? JSON.stringify(detection, null, 2) : format(detection));
  });

async function readListing(file: string): Promise<string> {
  if (file === "-" && process.stdin.isTTY) console.error("Paste the output of lspci, then press Ctrl-D.");
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    // Counted as it arrives, since a pipe has no size.
    for await (const chunk of (file === "-" ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      if (bytes > MAX_LISTING_MIB * 2 ** 20) throw new Error(`it is larger than ${MAX_LISTING_MIB} MiB`);
      chunks.push(chunk);
    }
  } catch (cause) {
    const source = file === "-" ? "standard input" : file;
    const message = `cannot read ${source}: ${messageOf(cause)}. Give a file with the output of \`lspci -nn\`.`;
    throw new OfframpError("INVALID_ARGUMENT", printable(message), { cause });
  }
  return decodeText(Buffer.concat(chunks));
}

function format({ role, cards, evidence }: Detection): string {
  const rows = cards.map(({ generation, address, usable }) => [
    generation ? `BlueField-${generation}` : "BlueField",
    address,
    usable ? "present" : "unusable (flash recovery)",
  ]);
  return [
    `Role: ${role} (${HEADLINES[role]})`,
    ...(rows.length > 0 ? [formatTable([["CARD", "ADDRESS", "STATE"], ...rows])] : []),
    ["Evidence:", ...evidence].join("\n  "),
  ].join("\n\n");
}
