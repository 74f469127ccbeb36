// Tells one run of MPICH's mpiexec (Hydra) from another. It must agree with ../c/hydra.c.
//
// Hydra puts no job id in the environment. Asking for PMI's kvsname is unsafe: Hydra then kills the job when this rank
// exits without a PMI finalize, and the program's own MPI may be using the socket, or have closed it. But every rank
// descends from a proxy whose arguments hold mpiexec's address, which no other running mpiexec has.
import { readFileSync } from "node:fs";

const MAX_ANCESTORS = 64;

/** Undefined if no proxy can be seen, and empty if it has other arguments than MPICH's. */
export function readHydraRun(): string | undefined {
  try {
    for (let pid = process.ppid, left = MAX_ANCESTORS; pid > 0 && left > 0; left--) {
      const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
      if (stat.startsWith(`${pid} (hydra_pmi_proxy) `)) {
        const words = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
        const after = (flag: string): string | undefined => words.find((_, at) => words[at - 1] === flag);
        const [address, spawn] = [after("--control-port"), after("--pgid")];
        return address && spawn ? `${address}/${spawn}` : "";
      }
      pid = Number(stat.slice(stat.lastIndexOf(")") + 2).split(" ")[1]);
    }
  } catch {
    // An ancestor has exited, or is hidden.
  }
  return undefined;
}
