// One unchanged MPI program in the pinned lab, on Open MPI with the shim and without.
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { formatNumber } from "../../dist/cli/bench/format.js";
import { overlapOf } from "../../dist/cli/bench/measure.js";
import { parseSizes } from "../../dist/cli/bench/sizes.js";
import { splitCores } from "../../dist/cli/lab/cores.js";
import { formatTable } from "../../dist/cli/table.js";
import { formatBytes } from "../../dist/common/units.js";
import { countIn, text } from "./flags.js";
import { median } from "./median.js";
import { compile, inPinnedLab, preloadShim, rowsIn, runBenchmark, runRanks } from "./mpi-lab.js";

const DEFAULT_CASES = "allreduce:2:16M,allreduce:4:16M,alltoall:2:16M,allreduce:2:1M,allreduce:2:8";
const USAGE = `Usage: node test/bench/mpi-shim.js [flags]
  --cases LIST   each COLLECTIVE:NODES:SIZE
                 (${DEFAULT_CASES})
  --pages LIST   4K, huge or both (4K,huge). A size below 2 MiB cannot get huge pages, and has no such row
  --rounds N     (5)
  --seconds S    how long to repeat a call for each figure (0.15)
  --json         print every round's figures`;
/** With the tunable, malloc asks for transparent huge pages. */
const PAGES = { "4K": "glibc.malloc.hugetlb=0", huge: "glibc.malloc.hugetlb=1" };
const HUGE_PAGE_BYTES = 2 ** 21;

function readFlags() {
  const lists = { cases: text(DEFAULT_CASES), pages: text("4K,huge") };
  const switches = { json: { type: "boolean" }, help: { type: "boolean" } };
  const { values } = parseArgs({ options: { ...lists, rounds: text("5"), seconds: text("0.15"), ...switches } });
  const rounds = countIn(values, "rounds");
  if (!(values.seconds > 0 && values.seconds <= 10)) throw new Error("--seconds takes a number above 0, up to 10");
  const [names, pageKinds] = [values.cases.split(","), values.pages.split(",")];
  if (!pageKinds.every((pages) => Object.hasOwn(PAGES, pages))) throw new Error("--pages takes 4K, huge or both");
  const cases = names.flatMap((name) => {
    const [, collective, nodes, size] = /^(allreduce|alltoall):([2-8]):(\w+)$/.exec(name) ?? [];
    if (!collective) throw new Error(`"${name}" is not a case such as alltoall:2:16M, with 2 to 8 nodes`);
    const [bytes] = parseSizes(size);
    return pageKinds
      .filter((pages) => pages === "4K" || bytes >= HUGE_PAGE_BYTES)
      .map((pages) => ({ collective, nodes: Number(nodes), bytes, pages, rounds: [] }));
  });
  return { ...values, cases, rounds };
}

async function runJob(lab, wordsFor, signal) {
  const printed = await runRanks(lab, wordsFor, { signal });
  if (printed.includes("plain MPI")) throw new Error(printed);
  return { printed, rows: rowsIn(printed) };
}

/** One round of a case. The two run back to back, so that a slow spell of the machine falls on both alike. */
async function measureRound(lab, { program, preload, seconds, signal }, { collective, nodes, bytes, pages }) {
  const coresPerRank = splitCores().host.length / nodes;
  const words = [`GLIBC_TUNABLES=${PAGES[pages]}`, program, collective, bytes, seconds, coresPerRank];
  const [plain] = (await runJob(lab, () => words, signal)).rows;
  const variables = [preload, "OFFRAMP_MPI_REPORT=1", "OFFRAMP_MPI_MIN_BYTES=0"];
  const { printed, rows } = await runJob(lab, (host) => [...variables, ...words, plain.workSeconds, host.pid], signal);
  const [shim] = rows;
  if (!printed.includes(`offloaded ${shim.startedCalls},`) || printed.includes("with a copy")) {
    throw new Error(`not every call was offloaded where it lay:\n${printed}`);
  }
  return { plain, shim };
}

async function measureOn(lab, flags, signal) {
  const preload = await preloadShim();
  const setup = { program: await compile(lab, "test/bench/mpi-shim.c"), preload, seconds: flags.seconds, signal };
  for (let round = 1; round <= flags.rounds; round++) {
    console.error(`${lab.nodes.length} nodes: round ${round} of ${flags.rounds}`);
    for (const each of flags.cases.filter(({ nodes }) => nodes === lab.nodes.length)) {
      each.rounds.push(await measureRound(lab, setup, each));
    }
  }
}

function printCases(cases) {
  const ms = (side, key) => (round) => 1000 * round[side][key];
  const ratio = (above, below, key) => (round) => round[above][key] / round[below][key];
  const overlap = (side, key) => (round) => overlapOf(round[side].nonblockingSeconds, round[side][key], 0);
  const tables = [
    {
      "MPI ms": ms("plain", "seconds"),
      "shim ms": ms("shim", "seconds"),
      "shim/MPI": ratio("shim", "plain", "seconds"),
      "MPI CPU ms": ms("plain", "cpuSeconds"),
      "shim CPU ms": ms("shim", "cpuSeconds"),
      "its agent's": ms("shim", "agentCpuSeconds"),
      "CPU, MPI/shim": ratio("plain", "shim", "cpuSeconds"),
      "huge MiB": ({ shim }) => shim.hugeBytes / 2 ** 20,
    },
    {
      "MPI step ms": ms("plain", "stepSeconds"),
      "shim step ms": ms("shim", "stepSeconds"),
      "step, MPI/shim": ratio("plain", "shim", "stepSeconds"),
      "MPI overlap %": overlap("plain", "exposedSeconds"),
      "shim overlap %": overlap("shim", "exposedSeconds"),
      "MPI, idle %": overlap("plain", "exposedIdleSeconds"),
      "shim, idle %": overlap("shim", "exposedIdleSeconds"),
    },
  ];
  for (const columns of tables) {
    const rows = cases.map(({ collective, nodes, bytes, pages, rounds }) => [
      ...[collective, String(nodes), formatBytes(bytes), pages],
      ...Object.values(columns).map((figure) => formatNumber(median(rounds.map(figure)))),
    ]);
    console.log(`\n${formatTable([["", "nodes", "size", "pages", ...Object.keys(columns)], ...rows])}`);
  }
  console.log(`
MPI has the better of its blocking and non-blocking calls. CPU is that of a rank and its host agent, per call.
A step's work lasts as long as MPI's call. Overlap is the OSU benchmarks', with ranks that spin on a shared core, where
one can keep another from starting. "idle" is the same with ranks that sleep, and leave the core to the others.`);
}

async function main(signal) {
  const flags = readFlags();
  if (flags.help) return (console.log(USAGE), 0);
  const { cases } = flags;
  for (const nodes of new Set(cases.map((each) => each.nodes))) {
    await inPinnedLab({ nodes, signal }, (lab) => measureOn(lab, flags, signal));
  }
  if (flags.json) return (console.log(JSON.stringify({ cases }, null, 2)), 0);
  console.log(`Open MPI over TCP, and the shim over the emulated dma link, on ${cpus()[0].model}`);
  console.log(`Medians of ${flags.rounds} rounds, on memory from malloc. Ratios are taken within each round.`);
  printCases(cases);
  return 0;
}

await runBenchmark(main);
