import { printable } from "../../core/platform/text.js";
import { getStatus } from "../agent-status.js";
import { askAll, findTargets, reportSilent, type TargetOptions } from "../status/targets.js";
import { formatTable } from "../table.js";
import { nodeOf, type Dpu, type Node } from "./nodes.js";

const HEADINGS = ["NODE", "HOST", "DPU", "CARD", "STATE", "PAIRING LINK", "DATA LINK", "FABRIC"];

function rowsOf({ node, host, draining, dpus }: Node): string[][] {
  const row = (dpu?: Dpu): string[] =>
    [
      node,
      host?.name,
      dpu?.name,
      dpu ? `BlueField${dpu.generation ? `-${dpu.generation}` : ""}` : "none",
      `${dpu?.state ?? "host only"}${draining ? ", draining" : ""}`,
      dpu?.pairingAddress,
      dpu?.link && `${dpu.link}${dpu.link === "dma" ? " (emulated)" : ""} ${dpu.dataAddress}`,
      (dpu ?? host)?.address,
    ].map((cell) => cell || "-");
  return dpus.length > 0 ? dpus.map(row) : [row()];
}

const notesOn = ({ node, dpus }: Node): string[] =>
  dpus.flatMap(({ name, reason, warnings = [] }) =>
    [reason, ...warnings].flatMap((note) => (note ? printable(`${node}, ${name}: ${note}`) : [])),
  );

export async function showTopology(options: TargetOptions & { json?: boolean }): Promise<void> {
  const { answers, silent } = await askAll(findTargets(options), getStatus);
  const nodes = answers.map(nodeOf);
  if (options.json) console.log(JSON.stringify({ nodes, silent }, null, 2));
  else {
    const unknown = silent.map(({ name }) => [name, "-", "-", "-", "no answer", "-", "-", "-"]);
    const table = formatTable([HEADINGS, ...nodes.flatMap(rowsOf), ...unknown]);
    console.log([table, nodes.flatMap(notesOn).join("\n")].filter(Boolean).join("\n\n"));
  }
  reportSilent(silent);
}
