// What `offramp profile` costs a command: its time when profiled, over its time alone. It runs with only loopback.
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { runIsolated } from "./isolated.js";
import { median } from "./median.js";

const USAGE = "Usage: node test/bench/profile.js [--rounds N] [--mpicc CC] -- mpirun ./app";
const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const TIMED = ["bash", "-ec", 'from=$(date +%s.%N); "$@" >/dev/null; echo $from $(date +%s.%N)', "timed"];

const options = { rounds: { type: "string", default: "9" }, mpicc: { type: "string", default: "mpicc" } };
const { values, positionals: command } = parseArgs({ options, allowPositionals: true });
if (command.length === 0 || !/^[1-9]\d{0,2}$/.test(values.rounds)) {
  console.error(USAGE);
  process.exit(2);
}

/** The command's own seconds, and those spent before and after it. */
async function measure(prefix) {
  const start = performance.now();
  const [from, to] = (await runIsolated([...prefix, ...TIMED, ...command])).split(" ").map(Number);
  return { own: to - from, around: (performance.now() - start) / 1000 - (to - from) };
}

const profiler = [CLI, "profile", "--mpicc", values.mpicc, "--"];
await runIsolated([CLI, "mpi-shim", "--mpicc", values.mpicc]);
const rounds = [];
for (let round = 0; round < values.rounds; round++) {
  // Each goes first in turn, as the machine's speed drifts.
  const early = round % 2 ? await measure([]) : undefined;
  const profiled = await measure(profiler);
  const plain = early ?? (await measure([]));
  rounds.push({ plain: plain.own, ratio: profiled.own / plain.own, extra: profiled.around - plain.around });
}
const [plain, ratios, extra] = ["plain", "ratio", "extra"].map((field) => rounds.map((round) => round[field]));
const range = `${Math.min(...ratios).toFixed(3)} to ${Math.max(...ratios).toFixed(3)}`;
console.log(`Alone it takes ${median(plain).toFixed(2)} s. Profiled, ${median(ratios).toFixed(3)}x that (${range}).`);
console.log(`Starting the profiler and printing its table add ${median(extra).toFixed(2)} s.`);
