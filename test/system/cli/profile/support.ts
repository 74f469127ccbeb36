// Runs `offramp profile` in a network namespace of its own.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { CLI } from "../../../../cli/lab/agent.js";
import { ISOLATED, mpirunOver } from "../../../bench/isolated.js";
import { MPICH, execute } from "../../clients/mpi/launch.js";

/** The communicator's name in the case `names`, as UTF-8 reads it. */
export const HOSTILE = '"><img src=x onerror=alert(1)>\u001b[2J\n\ufffd\\%sé';

export const mpirun = (mpi: any, ranks: number) => [
  ...(mpi === MPICH ? ["env", "UCX_TLS=posix,self", "mpiexec.mpich"] : mpirunOver("lo")),
  ...["-n", ranks],
];

export async function profile(folder: string, mpi: any, command: unknown[], flags: unknown[] = []) {
  const file = join(folder, `${crypto.randomUUID()}.json`);
  const args = ["profile", "--mpicc", mpi.mpicc, "--json", file, ...flags, "--", ...command];
  const result = await execute([...ISOLATED, CLI, ...args]);
  return { ...result, json: existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined };
}
