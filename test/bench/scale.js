// Prints what large calls cost one DPU on 16 to 1,024 nodes. The figures are counted from the real schedules, and
// nothing is run. Usage: node test/bench/scale.js
//
// Each node has one rank with 1 GiB of f32, the default tuning and 8 stripes. A step handles at most one chunk. The two
// columns of connections count those to other engines, when the group is idle and during the call.
import { pathToFileURL } from "node:url";
import { neighboursOf } from "../../dist/core/engine/peers.js";
import { CONFIG_SCHEMA } from "../../dist/core/platform/config/schema.js";
import { scheduleFor } from "../../dist/core/schedules/algorithms.js";
import { layoutOf } from "../../dist/core/schedules/layout.js";
import { PASSES_PER_STRIPE_BLOCK } from "../../dist/core/schedules/stripes.js";
import { Collective, DataType } from "../../dist/common/api.js";
import { Signature } from "../../dist/common/agents/internal.js";

const MIB = 2 ** 20;
const NODES = [16, 64, 256, 1024];
export const STRIPES = 8;
const BYTES = 1024 * MIB;
const defaults = CONFIG_SCHEMA.parse({}).tuning;
export const TUNING = { chunkBytes: defaults.chunk_bytes, window: defaults.window, eagerBytes: defaults.eager_bytes };

/** `blocks`: the buffer holds one for each rank. */
const CALLS = {
  allreduce: { collective: Collective.ALLREDUCE },
  "reduce-scatter": { collective: Collective.REDUCE_SCATTER, blocks: true },
  allgather: { collective: Collective.ALLGATHER, blocks: true },
  broadcast: { collective: Collective.BROADCAST },
  alltoall: { collective: Collective.ALLTOALL, blocks: true },
  "reproducible allreduce": { collective: Collective.ALLREDUCE, reproducible: true },
};

function countAt(engine, layout, signature) {
  const local = new Map([[engine, { inPlace: false, sends: [], receives: [] }]]);
  const { algorithm, schedule } = scheduleFor({ engine, layout, signature, tuning: TUNING, stripes: STRIPES, local });
  const primaries = new Set(neighboursOf(engine, layout.ranksOf.length));
  const atRest = primaries.size;
  const stripes = Array.from({ length: schedule.stripes }, () => ({ passes: 0, peers: new Set() }));
  let [steps, sent, slots] = [0, 0, 0];
  for (const { place, repeats, at } of schedule.passes) {
    const pass = at(0);
    if (pass.length === 0) continue;
    steps += repeats * pass.length;
    for (const { kind, slot, bytes } of pass) {
      slots = Math.max(slots, slot + 1);
      if (kind === "send") sent += repeats * bytes;
    }
    const peers = new Set(pass.flatMap(({ peer }) => peer ?? []));
    for (let repeat = 0; repeat < repeats; repeat++) {
      const stripe = stripes[Math.floor((place + repeat) / PASSES_PER_STRIPE_BLOCK) % stripes.length];
      stripe.passes++;
      for (const peer of peers) [primaries, stripe.peers].forEach((met) => met.add(peer));
    }
  }
  const secondaries = stripes.slice(1).reduce((sum, { peers }) => sum + peers.size, 0);
  const buffers =
    stripes.reduce((sum, { passes }) => sum + Math.min(passes, TUNING.window), 0) * slots * TUNING.chunkBytes;
  return { algorithm, steps, sent, atRest, connections: primaries.size + secondaries, buffers };
}

/** For one rank a node and 1 GiB a rank. Each figure is the largest of the first, a middle and the last DPU's. */
function count(name, nodes) {
  const { blocks, ...call } = CALLS[name];
  const layout = layoutOf(Array.from({ length: nodes }, (_, rank) => rank));
  const signature = Signature.create({ ...call, type: DataType.F32, count: BYTES / 4 / (blocks ? nodes : 1) });
  const counts = [0, nodes / 2, nodes - 1].map((engine) => countAt(engine, layout, signature));
  const most = (key) => [key, Math.max(...counts.map((counted) => counted[key]))];
  return { ...counts[0], ...Object.fromEntries(["steps", "sent", "connections", "buffers"].map(most)), name, nodes };
}

export const countAll = () => Object.keys(CALLS).flatMap((name) => NODES.map((nodes) => count(name, nodes)));

const cellsOf = ({ name, nodes, algorithm, steps, sent, atRest, connections, buffers }) => [
  name,
  nodes,
  `\`${algorithm}\``,
  steps,
  Math.round(sent / MIB),
  atRest,
  connections,
  buffers / MIB,
];

if (import.meta.url === pathToFileURL(process.argv[1]).href) {
  const titles = ["Call", "Nodes", "Algorithm", "Steps", "MiB sent", "Idle links", "Connections", "Buffers, MiB"];
  for (const row of [titles, titles.map(() => "---"), ...countAll().map(cellsOf)])
    console.log(`| ${row.join(" | ")} |`);
}
