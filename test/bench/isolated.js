// Runs programs to their end. An MPI only ever runs in a network namespace made for it, unless the user names hosts.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

const TIMEOUT_MS = 5 * 60_000;

export const ISOLATED = [
  ...["unshare", "--net", ...(process.getuid() === 0 ? [] : ["--map-root-user"])],
  ...["sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', "isolated"],
];

/** Open MPI's launcher, told to yield when idle and to use TCP on that interface, or `vader` for shared memory. */
export function mpirunOver(network, btl = "tcp") {
  const transport = { pml: "ob1", btl: `${btl},self`, btl_tcp_if_include: network, oob_tcp_if_include: network };
  return [
    ...["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"],
    ...Object.entries({ ...transport, mpi_yield_when_idle: 1 }).flatMap((setting) => ["--mca", ...setting]),
  ];
}

/** Returns what `command` printed. */
export async function run(command, options) {
  const [program, ...args] = command.map(String);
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

/** The same, in a new network namespace that has only loopback. */
export const runIsolated = (command, options) => run([...ISOLATED, ...command], options);
