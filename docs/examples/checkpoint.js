// A computation that checkpoints to its DPU. Kill it at any moment, start it again, and it resumes.
//
//   offramp lab -- bash
//   node docs/examples/checkpoint.js [STEPS]      # alone, or as several ranks under any launcher
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "offramp";

const STEPS = Number(process.argv[2] ?? 1000);
const STEPS_PER_CHECKPOINT = 10;
const CELLS = 100_000;

const client = await connect();
const alone = ["RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_STEP_ID"].every((name) => !process.env[name]);
const group = await client.joinGroup({ name: "checkpoint", ...(alone && { rank: 0, size: 1 }) });

// The step is saved in the same segment as the cells, so the two cannot disagree.
const state = new Float64Array(1 + CELLS);
const cells = state.subarray(1);

// A put is atomic, but a crash can come when only some ranks have finished theirs. So each rank alternates between two
// names, and no rank overwrites a checkpoint until all ranks have saved the next.
const nameOf = (step) => `checkpoint/${group.rank}-of-${group.size}/${(step / STEPS_PER_CHECKPOINT) % 2}`;
const BOTH = [nameOf(0), nameOf(STEPS_PER_CHECKPOINT)];

async function save(step) {
  state[0] = step;
  await client.pool.put(nameOf(step), state);
  await group.barrier();
}

function unlessMissing(error) {
  if (error.code !== "NOT_FOUND") throw error;
}

/** Loads the newest checkpoint that every rank has, and returns its step; or 0. */
async function restore() {
  const saved = [];
  for (const name of BOTH) {
    if (await client.pool.get(name, { into: state }).catch(unlessMissing)) saved.push(state[0]);
  }
  const agreed = Float64Array.of(Math.max(0, ...saved));
  await group.allreduce(agreed, { op: "min" });
  const [step] = agreed;
  // Remove a checkpoint that only some ranks saved, so that it cannot be chosen after a later crash.
  for (const newer of saved.filter((each) => each > step)) await client.pool.remove(nameOf(newer));
  if (step === 0) state.forEach((_, at) => (state[at] = (at + group.rank) / CELLS));
  else await client.pool.get(nameOf(step), { into: state });
  return step;
}

async function compute() {
  const sum = Float64Array.of(cells.reduce((total, cell) => total + cell));
  await group.allreduce(sum);
  const mean = sum[0] / (CELLS * group.size);
  for (let at = 0; at < CELLS; at++) cells[at] = (1.01 * cells[at] + mean) % 1;
  await sleep(5); // Leaves you time to kill it.
}

const say = (text) => group.rank === 0 && console.log(text);

let step = await restore();
say(step === 0 ? "starting" : `resuming after step ${step}`);
while (step < STEPS) {
  await compute();
  if (++step % STEPS_PER_CHECKPOINT !== 0) continue;
  await save(step);
  say(`saved step ${step}`);
}
say(`result ${cells[0]}`);

// Every rank removes the older checkpoint first, so that a crash here leaves either the last checkpoint or none.
const last = step - (step % STEPS_PER_CHECKPOINT);
for (const name of [nameOf(last + STEPS_PER_CHECKPOINT), nameOf(last)]) {
  await client.pool.remove(name).catch(unlessMissing);
  await group.barrier();
}
await client.close();
