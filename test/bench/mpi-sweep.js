// Whether the shim, at its default settings, makes any collective slower at any size.
import { parseArgs } from "node:util";
import { parseSizes } from "../../dist/cli/bench/sizes.js";
import { formatTable } from "../../dist/cli/table.js";
import { formatBytes } from "../../dist/common/units.js";
import { countIn, namesIn, text, variablesIn } from "./flags.js";
import { CONFIGURATIONS, compile, inPinnedLab, preloadShim } from "./mpi-lab.js";
import { reportIn, rowsIn, runBenchmark, runRanks } from "./mpi-lab.js";
import { LIMIT, formatRatio, ratioOfTotals, sideOfLimit, sum } from "./ratio.js";

const BLOCKING = ["allreduce-float", "allreduce-int", "bcast", "allgather", "alltoall", "alltoallv"];
const CALLS = BLOCKING.flatMap((call) => [call, `i${call}`]);
const SIZES = "8,64,512,4K,32K,256K,2M,16M,64M";
const USAGE = `Usage: node test/bench/mpi-sweep.js [flags]
  --configurations LIST   MPI's transport and the link (${Object.keys(CONFIGURATIONS)})
  --calls LIST            (${CALLS})
  --sizes LIST            of a call's larger buffer (${SIZES})
  --fewest-calls N        on each communicator, however long they take (48)
  --seconds N             for each configuration. Every cell is measured once; the time left goes to unsure ones (90)
  --control               load no shim, which shows the noise
  --env NAME=VALUE        for the ranks; may be repeated
  --report                print the shim's report of the first pass
  --json                  print the figures as JSON`;
const FIRST_PASS_SECONDS = 0.15;
const JOB_TIMEOUT_MS = 60 * 60_000;
const MARKS = { within: "", unsure: " ?", over: " !" };

function readFlags() {
  const lists = { configurations: text(`${Object.keys(CONFIGURATIONS)}`), calls: text(`${CALLS}`), sizes: text(SIZES) };
  const others = { "fewest-calls": text("48"), seconds: text("90"), env: { type: "string", multiple: true } };
  const switches = ["control", "report", "json", "help"].map((flag) => [flag, { type: "boolean" }]);
  const { values } = parseArgs({ options: { ...lists, ...others, ...Object.fromEntries(switches) } });
  const sizes = parseSizes(values.sizes);
  if (sizes.some((bytes) => bytes < 8 || bytes % 8 !== 0 || bytes > 2 ** 30)) {
    throw new Error("--sizes takes multiples of 8, up to 1G");
  }
  return {
    ...values,
    sizes,
    configurations: namesIn(values, "configurations", Object.keys(CONFIGURATIONS)),
    calls: namesIn(values, "calls", CALLS),
    fewestCalls: countIn(values, "fewest-calls"),
    seconds: countIn(values, "seconds", 0),
    variables: variablesIn(values),
  };
}

/** Each pass has new communicators, on which the shim learns again. A cell's ratio is that of all its passes. */
async function sweep(lab, flags, options) {
  const program = await compile(lab, "test/bench/mpi-sweep.c", "-ldl");
  // Counting for the report is not a default, and slows the smallest calls.
  const shim = [await preloadShim(), `OFFRAMP_MPI_REPORT=${flags.report ? 1 : 0}`];
  const variables = [...(flags.control ? [] : shim), ...flags.variables];
  const cells = flags.sizes.flatMap((bytes) => flags.calls.map((call) => ({ call, bytes, plain: [], shim: [] })));

  async function runPass(chosen, seconds) {
    const words = [program, seconds, flags.fewestCalls, ...chosen.map(({ call, bytes }) => `${call}:${bytes}`)];
    const printed = await runRanks(lab, () => [...variables, ...words], { ...options, timeout: JOB_TIMEOUT_MS });
    for (const [index, { plain, shim, calls }] of rowsIn(printed).entries()) {
      const cell = chosen[index];
      cell.plain.push(...plain);
      cell.shim.push(...shim);
      Object.assign(cell, ratioOfTotals(cell.shim, cell.plain));
      cell.plainSeconds = sum(plain) / calls;
    }
    return reportIn(printed);
  }

  const deadline = performance.now() + 1000 * flags.seconds;
  const report = await runPass(cells, FIRST_PASS_SECONDS);
  for (;;) {
    const secondsLeft = (deadline - performance.now()) / 1000;
    const unsure = cells.filter((cell) => sideOfLimit(cell) === "unsure");
    const seconds = Math.min(1, Math.max(FIRST_PASS_SECONDS, secondsLeft / unsure.length / 3));
    let planned = 0;
    const fits = (cell) => (planned += Math.max(seconds, 2 * flags.fewestCalls * cell.plainSeconds)) < secondsLeft;
    const chosen = unsure.filter(fits);
    if (chosen.length === 0) break;
    await runPass(chosen, seconds);
  }
  return { report, cells: cells.map(({ plain, ...cell }) => ({ ...cell, shim: undefined, pairs: plain.length })) };
}

function print({ configuration, cells, report }, flags) {
  const format = (cell) => formatRatio(cell) + MARKS[sideOfLimit(cell)];
  const rows = flags.calls.map((call) => [call, ...cells.filter((cell) => cell.call === call).map(format)]);
  console.log(formatTable([[configuration, ...flags.sizes.map((bytes) => formatBytes(bytes))], ...rows]));
  const tally = Object.keys(MARKS).map(
    (side) => `${cells.filter((each) => sideOfLimit(each) === side).length} ${side}`,
  );
  const worst = cells.reduce((a, b) => (b.ratio > a.ratio ? b : a));
  console.log(`${tally.join(", ")}. Highest: ${worst.call} of ${formatBytes(worst.bytes)}, ${formatRatio(worst)}`);
  console.log(flags.report ? `${report}\n` : "");
}

await runBenchmark(async (signal) => {
  const flags = readFlags();
  if (flags.help) return (console.log(USAGE), 0);
  const results = [];
  for (const configuration of flags.configurations) {
    const { btl, link } = CONFIGURATIONS[configuration];
    const measured = await inPinnedLab({ link, signal }, (lab) => sweep(lab, flags, { btl, signal }));
    results.push({ configuration, ...measured });
    if (!flags.json) print(results.at(-1), flags);
  }
  if (flags.json) return (console.log(JSON.stringify(results, null, 2)), 0);
  console.log(`Total time ${flags.control ? "on plain MPI" : "through the shim"} over that on plain MPI, with 95% intervals.
"!" marks an interval that is all over ${LIMIT}, and "?" one that has ${LIMIT} in it.`);
  return 0;
});
