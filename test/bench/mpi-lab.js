// Open MPI jobs in the pinned lab: ranks and host agents on half of the cores, and the DPUs on the other half.
import { join, parse, resolve } from "node:path";
import { startLab } from "../../dist/cli/lab/lab.js";
import { interruptibly } from "../../dist/cli/lab/run.js";
import { buildShim } from "../../dist/clients/mpi/shim.js";
import { packagePath } from "../../dist/common/versions.js";
import { mpirunOver, run, runIsolated } from "./isolated.js";

const MPICC = "mpicc.openmpi";

/** Each is named for what carries MPI's own messages, and for the link between a host and its DPU. */
export const CONFIGURATIONS = {
  "tcp-dma": { btl: "tcp", link: "dma" },
  "shm-dma": { btl: "vader", link: "dma" },
  "tcp-tcp": { btl: "tcp", link: "tcp" },
  "shm-tcp": { btl: "vader", link: "tcp" },
};

export const preloadShim = async () => `LD_PRELOAD=${await buildShim(MPICC)}`;

/** Builds a source file, whose path is absolute or from the project's root. Returns the program's path. */
export async function compile({ folder }, source, ...flags) {
  const program = join(folder, parse(source).name);
  await run([MPICC, "-O2", resolve(packagePath(), source), ...flags, "-o", program]);
  return program;
}

export async function inPinnedLab(options, use) {
  const lab = await startLab({ ...options, pin: true });
  try {
    await lab.paired({ signal: options.signal });
    return await use(lab);
  } finally {
    await lab.stop();
  }
}

/**
 * Runs a rank on each host, and returns their stdout and stderr together. `wordsFor` gives a host's variables and
 * command, and `wrapper` goes before mpirun.
 */
export function runRanks(lab, wordsFor, { btl, wrapper = [], ...options }) {
  const rankOn = (host) => [":", "-n", 1, "env", `OFFRAMP_SOCKET=${host.socket}`, ...wordsFor(host)];
  const mpirun = [...mpirunOver("lo", btl), ...lab.nodes.flatMap(({ host }) => rankOn(host)).slice(1)];
  const command = ["sh", "-c", 'exec "$@" 2>&1', "merged", ...lab.nodes[0].host.enter, ...wrapper, ...mpirun];
  // Two mpiruns that start together fail if they share it.
  const env = { ...process.env, TMPDIR: options.cwd ?? lab.folder };
  return runIsolated(command, { env, maxBuffer: 2 ** 26, ...options }).catch((cause) => {
    throw new Error(cause.stdout || cause.message, { cause });
  });
}

/** The lines of JSON in what a job printed. */
export const rowsIn = (printed) => printed.match(/^{.*/gm).map((line) => JSON.parse(line));

/** The shim's report and warnings in what a job printed. Throws if it never ran, as its time would then show nothing. */
export function reportIn(printed) {
  const report = (printed.match(/^offramp:.*/gm) ?? []).join("\n");
  if (/^offramp: running on plain MPI/m.test(report)) throw new Error(report);
  return report;
}

/** Calls `main` with a signal that an interrupt aborts, and exits with the status that it returns. */
export async function runBenchmark(main) {
  process.exitCode = await interruptibly(main).catch((error) => {
    console.error(`bench: ${error.message}`);
    return 1;
  });
}
