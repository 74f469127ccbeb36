// The baseline: Open MPI's f32 sum over TCP, as between nodes. It only ever runs in a network namespace made for it.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { overlapOf } from "../../dist/cli/bench/measure.js";
import { onCores } from "../../dist/cli/lab/cores.js";

const SOURCE = fileURLToPath(new URL("allreduce.c", import.meta.url));
const TIMEOUT_MS = 5 * 60_000;
const MCA = { pml: "ob1", btl: "tcp,self", mpi_yield_when_idle: 1, btl_tcp_if_include: "lo", oob_tcp_if_include: "lo" };

const ISOLATED = [
  ...["unshare", "--net", ...(process.getuid() === 0 ? [] : ["--map-root-user"])],
  ...["sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', "isolated"],
];

async function run([program, ...args], options) {
  const running = promisify(execFile)(program, args, { timeout: TIMEOUT_MS, ...options });
  const closed = new Promise((resolve) => running.child.on("close", resolve));
  try {
    return (await running).stdout;
  } catch (cause) {
    if (cause.code === "ENOENT") throw new Error(`${program} is missing: run scripts/install-tools.sh`, { cause });
    // An abort rejects at once, while mpirun is still ending its ranks.
    await closed;
    throw cause;
  }
}

/** Runs `command` in a new network namespace that has only loopback, and returns what it printed. */
export const runIsolated = (command, options) => run([...ISOLATED, ...command].map(String), options);

/**
 * Measures MPI_Allreduce and MPI_Iallreduce of `bytes`, in place, on `cores` (default: all). Returns
 * `{ allreduce, iallreduce }`, each with fields named as in a row of `offramp bench --json`. Only the second has overlap.
 */
export async function measureOpenMpi({ bytes, ranks = 2, cores, iterations = 20, signal }) {
  const folder = mkdtempSync(join(tmpdir(), "offramp-mpi-"));
  try {
    const program = join(folder, "allreduce");
    await run(["mpicc", "-O2", "-Wall", SOURCE, "-o", program], { signal });
    const mpirun = [
      ...["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", ranks],
      ...Object.entries(MCA).flatMap((setting) => ["--mca", ...setting]),
    ];
    const command = [...(cores ? onCores(cores) : []), ...mpirun, program, bytes, iterations];
    const calls = JSON.parse(await runIsolated(command, { signal, env: { ...process.env, TMPDIR: folder } }));
    for (const call of Object.values(calls)) call.hostCpuSecondsPerGiB = call.hostCpuSecondsPerCall / (bytes / 2 ** 30);
    const { pureSeconds, overallSeconds, computeSeconds } = calls.iallreduce;
    calls.iallreduce.overlapPercent = overlapOf(pureSeconds, overallSeconds, computeSeconds);
    return calls;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
