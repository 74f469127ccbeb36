// Outside MPI programs on 2 ranks of the pinned lab, with the shim and without: their results, and their times.
import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { formatTable } from "../../dist/cli/table.js";
import { packagePath } from "../../dist/common/versions.js";
import { APPLICATIONS, installApplications, prepareApplication } from "./applications/index.js";
import { countIn, namesIn, text, variablesIn } from "./flags.js";
import { median } from "./median.js";
import { CONFIGURATIONS, inPinnedLab, preloadShim, reportIn, runBenchmark } from "./mpi-lab.js";
import { LIMIT, formatRatio, ratioOfTotals, sideOfLimit, sum } from "./ratio.js";
import { runInSlices } from "./slices.js";

const USAGE = `Usage: node test/bench/mpi-apps.js [flags]
  --programs LIST         (${Object.keys(APPLICATIONS)})
  --configurations LIST   MPI's transport and the link (${Object.keys(CONFIGURATIONS)})
  --nodes N               with a rank on each (2)
  --pairs N               of runs, one plain and one with the shim (6)
  --most-pairs N          add pairs, up to N, while the interval has ${LIMIT} in it (no more than --pairs)
  --env NAME=VALUE        for the ranks of the second run; may be repeated
  --profile FOLDER        the second run is under \`offramp profile\`, which writes FOLDER/PROGRAM-CONFIGURATION.json
  --whole                 run a pair one after the other, and not in alternating slices of 50 ms. That is far noisier,
                          but the shim's own measurements see no gaps
  --control               the second run is plain too, which shows the noise
  --json                  print every run's time
As root, it installs the Debian packages that it lacks.`;

function readFlags() {
  const lists = {
    programs: text(`${Object.keys(APPLICATIONS)}`),
    configurations: text(`${Object.keys(CONFIGURATIONS)}`),
  };
  const counts = { nodes: text("2"), pairs: text("6"), "most-pairs": text("2") };
  const others = { env: { type: "string", multiple: true }, profile: { type: "string" } };
  const switches = ["whole", "control", "json", "help"].map((flag) => [flag, { type: "boolean" }]);
  const { values } = parseArgs({ options: { ...lists, ...counts, ...others, ...Object.fromEntries(switches) } });
  if (values.control && values.profile) throw new Error("give --control or --profile, not both");
  return {
    ...values,
    programs: namesIn(values, "programs", Object.keys(APPLICATIONS)),
    configurations: namesIn(values, "configurations", Object.keys(CONFIGURATIONS)),
    nodes: countIn(values, "nodes", 2),
    pairs: countIn(values, "pairs", 2),
    mostPairs: countIn(values, "most-pairs", 2),
    variables: variablesIn(values),
  };
}

/** How the second run of a pair differs from the first. */
async function secondRun({ control, profile, variables }, label) {
  if (control) return { variables };
  if (!profile) return { variables: [await preloadShim(), ...variables] };
  mkdirSync(profile, { recursive: true });
  const offramp = [process.execPath, packagePath("dist/cli/main.js")];
  return {
    variables,
    wrapper: [...offramp, "profile", "--ranks-per-dpu", 1, "--json", resolve(profile, `${label}.json`), "--"],
  };
}

async function measure(lab, { program, configuration }, flags, signal) {
  // Each side has a folder of its own.
  const runs = [await prepareApplication(lab, program), await prepareApplication(lab, program)];
  const plain = { btl: CONFIGURATIONS[configuration].btl, signal };
  const sides = [plain, { ...plain, ...(await secondRun(flags, `${program}-${configuration}`)) }];
  // Untimed, as it fills the page cache and counts for the report. It is the second kind of run, which may have something to build.
  const first = await runs[1]({ ...sides[1], variables: ["OFFRAMP_MPI_REPORT=1", ...sides[1].variables] });
  const [plainSeconds, secondSeconds] = [[], []];
  const isUnsure = () => sideOfLimit(ratioOfTotals(secondSeconds, plainSeconds)) === "unsure";
  const report = reportIn(first.printed);
  // A DPU must not work while its ranks are stopped. Waking it costs that side up to 4%, so idle ones are left alone.
  const dpus = /offloaded [1-9]/.test(report) ? lab.nodes.map(({ dpu }) => dpu.pid) : [];
  for (let pair = 0; pair < flags.pairs || (pair < flags.mostPairs && isUnsure()); pair++) {
    const order = pair % 2 ? [1, 0] : [0, 1];
    const jobs = order.map((side) => ({
      start: (prefix) => runs[side]({ ...sides[side], prefix }),
      agents: side === 1 ? dpus : [],
    }));
    const results = flags.whole
      ? [await jobs[0].start(), await jobs[1].start()]
      : await runInSlices(lab.folder, lab.nodes.length, jobs);
    for (const [at, side] of order.entries()) {
      const { seconds, result, printed } = results[at];
      if (result !== first.result) throw new Error(`${program}'s results differ:\n${first.result}\nand\n${result}`);
      [plainSeconds, secondSeconds][side].push(seconds);
      reportIn(printed);
    }
  }
  return { program, configuration, ...ratioOfTotals(secondSeconds, plainSeconds), plainSeconds, secondSeconds, report };
}

function printTable(results, { control, profile, whole }) {
  const second = control ? "control" : profile ? "profiled" : "shim";
  const rows = results.map(({ program, configuration, plainSeconds, secondSeconds, ...ratio }) => [
    ...[program, configuration, String(plainSeconds.length)],
    ...[plainSeconds, secondSeconds].map((seconds) => (sum(seconds) / seconds.length).toFixed(2)),
    ...[formatRatio(ratio), sideOfLimit(ratio)],
    median(secondSeconds.map((seconds, pair) => seconds / plainSeconds[pair])).toFixed(3),
  ]);
  const heads = ["", "", "pairs", "MPI s", `${second} s`, `${second}/MPI, 95%`, String(LIMIT), "median pair"];
  console.log(`${formatTable([heads, ...rows])}
Times are of ${whole ? "mpirun" : "the ranks"}, from start to exit. Every run of a program in a configuration gave the same result.`);
}

await runBenchmark(async (signal) => {
  const flags = readFlags();
  if (flags.help) return (console.log(USAGE), 0);
  await installApplications(flags.programs);
  const results = [];
  for (const configuration of flags.configurations) {
    await inPinnedLab({ nodes: flags.nodes, link: CONFIGURATIONS[configuration].link, signal }, async (lab) => {
      for (const program of flags.programs) {
        const result = await measure(lab, { program, configuration }, flags, signal);
        console.error(`${program}, ${configuration}: ${formatRatio(result)}\n${result.report}\n`);
        results.push(result);
      }
    });
  }
  if (flags.json) console.log(JSON.stringify(results, null, 2));
  else printTable(results, flags);
  return 0;
});
