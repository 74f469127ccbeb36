// `npm run bench`: Offramp beside Open MPI, MPICH and Gloo. docs/users/performance.md has the method and the flags.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { parseSizes } from "../../dist/cli/bench/sizes.js";
import { readHosts } from "../../dist/cli/hosts/index.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { drawCharts } from "./compare/charts.js";
import { LARGE_BYTES, contendersFor } from "./compare/contenders.js";
import { formatReport } from "./compare/report.js";
import { fastestPeer, where } from "./compare/samples.js";

const OPERATIONS = ["allreduce", "alltoall", "broadcast", "allgather"];
const SIZES = "8,1K,32K,256K,1M,4M,16M,64M";

const number = (pattern, remedy) => (text) => {
  if (pattern.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError(remedy);
};
const listOf = (read) => (text) => text.split(",").map((item) => read(item.trim()));

function operation(name) {
  if (OPERATIONS.includes(name)) return name;
  throw new InvalidArgumentError(`Choose from ${OPERATIONS.join(", ")}.`);
}

const flags = new Command("npm run bench --")
  .description("With no --nodes, --operations or --sizes: all on 2 nodes, then large allreduces and alltoalls on 4.")
  .option("--operations <list>", `default: ${OPERATIONS}`, listOf(operation))
  .option("--sizes <list>", `default: ${SIZES}`, parseSizes)
  .option("--nodes <list>", "in the lab", listOf(number(/^([2-9]|1[0-6])$/, "Give 2 to 16 nodes.")))
  .option("--rounds <n>", "to take medians of", number(/^\d\d?$/, "Give 1 to 99."), 3)
  .option("--seconds <s>", "of each phase from 16M up", number(/^\d\d?(\.\d+)?$/, "Give a number below 100."), 0.5)
  .option("--only <pattern>", "of the contenders other than peers, only those whose names match", (text) =>
    RegExp(text),
  )
  .option("--hosts <list>", "run on these nodes, which share this folder, in place of a lab")
  .option("--hostfile <file>", "the same, from a file")
  .option("--interface <name>", "the network that the peers use on those nodes")
  .option("--charts <folder>", "also draw charts there, and save the tables")
  .option("--json", "print every sample in place of the tables")
  .parse()
  .opts();

function trialsOf(hosts) {
  const { operations = OPERATIONS, sizes = parseSizes(SIZES) } = flags;
  const counts = hosts ? [hosts.length] : (flags.nodes ?? [2]);
  const trials = counts.flatMap((nodes) => operations.map((operation) => ({ nodes, operation, sizes })));
  if (hosts || flags.nodes || flags.operations || flags.sizes) return trials;
  const large = sizes.filter((bytes) => bytes >= LARGE_BYTES);
  return [...trials, ...["allreduce", "alltoall"].map((operation) => ({ nodes: 4, operation, sizes: large }))];
}

/** Every contender once, back to back, so that a slow spell of the machine falls on all alike. */
async function sample(trial) {
  const { round, nodes, operation, sizes } = trial;
  const samples = [];
  const workOf = (bytes) => [bytes, fastestPeer(where(samples, { bytes }))[0].workSeconds];
  for (const { name, role, measure } of contendersFor(trial)) {
    if (role !== "peer" && flags.only && !flags.only.test(name)) continue;
    console.error(`round ${round} of ${flags.rounds}: ${operation} on ${nodes} nodes, ${name}`);
    const rows = await measure({ ...trial, work: role === "peer" ? undefined : new Map(sizes.map(workOf)) });
    for (const row of rows) {
      const seconds = Math.min(row.pureSeconds, row.blockingSeconds);
      samples.push({ round, nodes, operation, name, role, ...row, seconds });
    }
  }
  return samples;
}

async function compare(signal) {
  const named = readHosts(flags).map(({ name }) => name);
  const hosts = named.length > 0 ? named : undefined;
  if (hosts && (hosts.length < 2 || !flags.interface)) throw new Error("name 2 hosts or more, and --interface");
  const folder = mkdtempSync(resolve(hosts ? "." : tmpdir(), "offramp-bench-"));
  try {
    const site = { hosts, network: hosts ? flags.interface : "lo", folder, seconds: flags.seconds, signal };
    const samples = [];
    for (let round = 1; round <= flags.rounds; round++) {
      for (const trial of trialsOf(hosts)) samples.push(...(await sample({ ...site, ...trial, round })));
    }
    const report = { machine: hosts?.join(", ") ?? `${cpus().length} cores of ${cpus()[0].model}`, samples };
    console.log(flags.json ? JSON.stringify(report, null, 2) : formatReport(report));
    if (flags.charts) {
      mkdirSync(flags.charts, { recursive: true });
      writeFileSync(join(flags.charts, "figures.md"), `# Figures\n\n${formatReport(report)}\n`);
      await drawCharts(samples, flags.charts, folder);
    }
    return 0;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

process.exitCode = await interruptibly(compare).catch((error) => {
  console.error(`bench: ${error.message}`);
  return 1;
});
