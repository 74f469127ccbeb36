// What `npm start` runs.
import { styleText } from "node:util";
import { OfframpError } from "../../common/errors.js";
import { formatBytes } from "../../common/units.js";
import { getStatus } from "../agent-status.js";
import { formatNumber, formatSeconds } from "../bench/format.js";
import { benchInLab } from "../bench/in-lab.js";
import type { Report, Settings } from "../bench/settings.js";
import { pinningObstacle } from "../lab/cores.js";
import { type LabNode, startLab } from "../lab/lab.js";
import { interruptibly } from "../lab/run.js";

const BYTES = 16 * 2 ** 20;
const SETTINGS: Settings = { operation: "allreduce", sizes: [BYTES], type: "f32", op: "sum", seconds: 1.5, warmUp: 3 };

const paint = (style: "bold" | "dim" | "green", text: string): string =>
  process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
const heading = (text: string): void => console.log(`\n${paint("bold", text)}`);
const done = (text: string): void => console.log(`  ${paint("green", "✓")} ${text}`);

/** As the agents themselves report it. */
async function showNode({ name, host }: LabNode): Promise<void> {
  const { agent, pairings } = await getStatus(host.socket);
  const cards = agent?.cards.map(({ generation, address }) => `a BlueField-${generation} at ${address}`).join(" and ");
  const peers = pairings.map(({ peer, link }) => `${peer?.name} over the ${link} link`).join(" and ");
  done(`${name}: ${host.name} detected ${cards}, and paired with ${peers}`);
}

function showFigures({ ranks, nodes, executedOn, rows: [row] }: Report): void {
  if (!row || executedOn !== "dpu") throw new OfframpError("INTERNAL", "the allreduce did not run on the DPUs");
  done(`${ranks} ranks on ${nodes} nodes, reduced on the DPUs; every element checked on every rank`);
  const figure = (name: string, value: string, note: string): void =>
    console.log(`  ${name.padEnd(10)}${paint("bold", value.padEnd(14))}${paint("dim", note)}`);
  const [overall, compute] = [row.overallSeconds!, row.computeSeconds!].map(formatSeconds);
  const cpu = formatSeconds(row.hostCpuSecondsPerCall);
  heading("Figures (emulated: no real card took part)");
  figure("time", formatSeconds(row.pureSeconds), `${formatNumber(row.algbwBytesPerSecond! / 1e9)} GB/s`);
  figure(
    "overlap",
    `${row.overlapPercent!.toFixed(0)}%`,
    `${overall} for the call and ${compute} of computing together`,
  );
  figure(
    "host CPU",
    `${formatNumber(row.hostCpuSecondsPerGiB!)} s/GiB`,
    `${cpu} a call, for a rank and its host agent`,
  );
}

export function runDemo(): Promise<number> {
  return interruptibly(async (signal) => {
    const obstacle = pinningObstacle();
    heading("Starting an emulated lab: 2 nodes, each a host and a DPU");
    if (obstacle) console.log(`  Hosts and DPUs share cores, which lowers the overlap: ${obstacle}.`);
    const lab = await startLab({ nodes: 2, pin: !obstacle, signal });
    try {
      await lab.paired({ signal });
      for (const node of lab.nodes) await showNode(node);
      heading(`Running an allreduce: the f32 sum of ${formatBytes(BYTES)}`);
      showFigures(await benchInLab(lab, SETTINGS, { signal }));
    } finally {
      await lab.stop();
    }
    console.log(`\nThe lab is gone. Next, try:  npx offramp lab -- offramp bench allreduce`);
    return 0;
  });
}
