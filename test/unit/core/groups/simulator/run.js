// Runs the agents' real join and shrink code on a simulated clock and network, and prints what the schedules covered. A
// seed decides a whole schedule: 1 to 1,024 agents, their ranks, each message's delay, and the faults. Build first.
//
//   run.js --seeds 10000                  Stops at the first failure, unless --keep-going.
//   run.js --seed 57 --trace              Replays one schedule exactly, and prints its messages.
//   run.js --seeds 1000 --plant minority  Plants a bug from planted.js, to show that it is found.
//
// The faults are deaths of ranks, DPUs, agents and machines, restarts, cancels, short timeouts, freezes, reset
// connections and partitions. A partition may be one-way or non-transitive, and may never heal. oracle.js lists what
// counts as a failure. The engines are a small model. gRPC, TLS, sessions, splits and CPU time are not simulated.
import { parseArgs } from "node:util";
import { PLANTED, plant } from "./planted.js";
import { simulate } from "./world.js";

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: "1" },
    seeds: { type: "string", default: "1" },
    agents: { type: "string" },
    plant: { type: "string" },
    trace: { type: "boolean" },
    "keep-going": { type: "boolean" },
  },
});
const [first, seeds, agents] = [values.seed, values.seeds, values.agents ?? 1].map(Number);
if (![first, seeds, agents].every((number) => Number.isInteger(number) && number > 0))
  throw new Error("--seed, --seeds and --agents take whole numbers from 1 up");
if (values.plant && !PLANTED[values.plant]) throw new Error(`--plant takes one of ${Object.keys(PLANTED).join(", ")}`);
if (values.plant) plant(values.plant);
// Stacks would be much of the cost.
if (seeds > 1) Error.stackTraceLimit = 0;

const given = { ...(values.agents && { agents }), trace: values.trace && console.log };
const same = ["agents", "plant"].map((name) => (values[name] ? ` --${name} ${values[name]}` : "")).join("");
const [counts, maxima] = [{}, {}];
let [done, failed, seed] = [0, 0, first];
const report = (why) =>
  console.log(
    `seed ${seed}: ${why}\n  replay: node test/unit/core/groups/simulator/run.js --seed ${seed}${same} --trace`,
  );
process.on("uncaughtExceptionMonitor", (error) => report(`exception: ${error.message}`));

for (; done < seeds && (failed === 0 || values["keep-going"]); seed++, done++) {
  const result = await simulate(seed, given);
  const size = [1, 8, 40, 300, 1024].find((most) => result.plan.agents <= most) ?? result.plan.agents;
  result.counts[`schedules of up to ${String(size).padStart(4)} agents`] = 1;
  for (const [what, count] of Object.entries(result.counts)) counts[what] = (counts[what] ?? 0) + count;
  for (const [what, value] of Object.entries(result.maxima)) maxima[what] = Math.max(maxima[what] ?? 0, value);
  if (!result.failure) continue;
  failed++;
  report(result.failure);
}

for (const what of Object.keys(counts).sort()) console.log(`${String(counts[what]).padStart(9)}  ${what}`);
for (const what of Object.keys(maxima).sort()) console.log(`${String(maxima[what]).padStart(9)}  most ${what}`);
const { user, system } = process.cpuUsage();
console.log(`${done} schedules, ${failed} failed, in ${((user + system) / 1e6).toFixed(1)} s of CPU`);
process.exitCode = failed > 0 ? 1 : 0;
