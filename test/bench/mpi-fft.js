// docs/examples/fft.c in the pinned lab: its three forms on plain MPI, and the pipelined one with the shim.
import { parseArgs } from "node:util";
import { formatTable } from "../../dist/cli/table.js";
import { countIn, namesIn, text, variablesIn } from "./flags.js";
import { CONFIGURATIONS, compile, inPinnedLab, preloadShim, reportIn, runBenchmark, runRanks } from "./mpi-lab.js";
import { formatRatio, ratioOfTotals, sum } from "./ratio.js";

const USAGE = `Usage: node test/bench/mpi-fft.js [flags]
  --configurations LIST   MPI's transport and the link: ${Object.keys(CONFIGURATIONS)} (tcp-dma)
  --n N                   the length of each side (128)
  --fields N              arrays that are transformed together (3)
  --repeats N             timed transforms of each field in a run (50)
  --rounds N              (5)
  --env NAME=VALUE        for every run; may be repeated`;

function readFlags() {
  const counts = { n: text("128"), fields: text("3"), repeats: text("50"), rounds: text("5") };
  const others = { configurations: text("tcp-dma"), env: { type: "string", multiple: true } };
  const { values } = parseArgs({ options: { ...counts, ...others, help: { type: "boolean" } } });
  return {
    help: values.help,
    configurations: namesIn(values, "configurations", Object.keys(CONFIGURATIONS)),
    shape: ["n", "fields", "repeats"].map((flag) => countIn(values, flag)),
    rounds: countIn(values, "rounds", 2),
    variables: variablesIn(values),
  };
}

async function measure(lab, { shape, rounds, variables }, options) {
  const program = await compile(lab, "docs/examples/fft.c", "-lfftw3", "-lm");
  const shim = { name: "pipelined, shim", words: [await preloadShim(), "OFFRAMP_MPI_REPORT=1", program, "pipelined"] };
  const plain = ["pipelined", "polling", "blocking"].map((form) => ({ name: `${form}, MPI`, words: [program, form] }));
  const runs = [shim, ...plain].map((each) => ({ ...each, ms: [] }));
  for (let round = 0; round < rounds; round++) {
    console.error(`round ${round + 1} of ${rounds}`);
    for (const each of round % 2 ? runs.toReversed() : runs) {
      each.printed = await runRanks(lab, () => [...variables, ...each.words, ...shape], options);
      each.ms.push(Number(/^(\S+) ms per transform/m.exec(each.printed)[1]));
    }
  }
  return runs;
}

await runBenchmark(async (signal) => {
  const flags = readFlags();
  if (flags.help) return (console.log(USAGE), 0);
  for (const configuration of flags.configurations) {
    const { btl, link } = CONFIGURATIONS[configuration];
    const runs = await inPinnedLab({ link, signal }, (lab) => measure(lab, flags, { btl, signal }));
    const [shim] = runs;
    const rows = runs.map(({ name, ms }) => [
      name,
      (sum(ms) / ms.length).toFixed(2),
      ms === shim.ms ? "" : formatRatio(ratioOfTotals(ms, shim.ms)),
    ]);
    console.log(formatTable([[configuration, "ms per transform", "over the shim's, 95%"], ...rows]));
    console.log(`${reportIn(shim.printed)}\n`);
  }
  return 0;
});
