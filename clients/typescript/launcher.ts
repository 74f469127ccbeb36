// What a process can learn of itself from the program that started it. It must agree with ../c/launcher.c.
import { hostname } from "node:os";
import { invalid } from "../../proto/errors.js";
import { readHydraRun } from "./hydra.js";

type Environment = Readonly<Record<string, string | undefined>>;
type Read = (name: string) => string | undefined;

interface Launcher {
  readonly name: string;
  readonly rank: string;
  /** The first that is set. */
  readonly size: readonly string[];
  /** Together they tell one run from another. */
  readonly job: readonly string[];
  readonly requires?: string;
}

const TORCHRUN: Launcher = {
  name: "torchrun",
  rank: "RANK",
  size: ["WORLD_SIZE"],
  job: ["TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT"],
};
const PMI: Launcher = { name: "pmi", rank: "PMI_RANK", size: ["PMI_SIZE"], job: ["PMI_JOBID", "PMI_KVSNAME"] };

/** Innermost first: launchers nest, and an outer one's variables leak in. */
const LAUNCHERS: readonly Launcher[] = [
  TORCHRUN,
  // Open MPI 4's namespace has only 16 bits that differ between runs, so the random key of its mpirun is added.
  {
    name: "openmpi",
    rank: "OMPI_COMM_WORLD_RANK",
    size: ["OMPI_COMM_WORLD_SIZE"],
    job: ["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"],
  },
  PMI,
  // A batch script sees a rank and a size too, but is one process.
  {
    name: "slurm",
    rank: "SLURM_PROCID",
    size: ["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"],
    job: ["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"],
    requires: "SLURM_STEP_ID",
  },
];

export interface Launch {
  /** These throw if the launcher's answer is unusable, so they are read only when needed. */
  rank(): number | undefined;
  size(): number | undefined;
  /** For ranks that meet at that rendezvous. */
  job(rendezvous: string): string;
  readonly rendezvous: string | undefined;
}

const sizeOf = ({ size }: Launcher, read: Read): string | undefined => size.map(read).find(Boolean);

const givesRank = (launcher: Launcher, read: Read): boolean =>
  Boolean(read(launcher.rank) && sizeOf(launcher, read) && (!launcher.requires || read(launcher.requires)));

/** Runs with torchrun's default id differ in their store, whose port may be in use on another machine too. */
function storeHost(read: Read, rendezvous: string): string | undefined {
  if (read("TORCHELASTIC_RUN_ID") !== "none" || rendezvous === read("MASTER_ADDR")) return undefined;
  return read("GROUP_WORLD_SIZE") === "1" ? hostname() : read("MASTER_ADDR");
}

function readJob(read: Read, rendezvous: string): string {
  // With -pmi-port, Hydra gives no rank or size.
  const present = LAUNCHERS.filter(
    (launcher) => givesRank(launcher, read) || (launcher === PMI && read("PMI_PORT") && read("PMI_ID")),
  );
  let fallback: string | undefined;
  let hidden = false;
  // A script that copies its launcher's rank and size names no run. Then the outer launcher of that size does.
  for (const launcher of present) {
    const size = sizeOf(launcher, read);
    if (size !== undefined && size !== sizeOf(present[0]!, read)) continue;
    const parts = launcher.job.map(read);
    if (launcher === TORCHRUN) parts.push(storeHost(read, rendezvous));
    if (launcher === PMI && (read("PMI_FD") || read("PMI_PORT"))) {
      const run = readHydraRun();
      parts.push(run);
      hidden = run === undefined && read("MPI_LOCALNRANKS") !== undefined && size !== "1";
    }
    const job = parts.some(Boolean) ? `${launcher.name}:${parts.filter(Boolean).join(".")}` : "";
    if (launcher === TORCHRUN ? parts[0] : job) return job;
    fallback ??= job;
  }
  if (!hidden) return fallback ?? "";
  throw invalid(
    "cannot tell this run of mpiexec from others, as hydra_pmi_proxy is not among this process's ancestors; " +
      "pass job, or set PMI_JOBID to a value that only this run has",
  );
}

export function readLaunch(environment: Environment): Launch {
  const read: Read = (name) => environment[name]?.trim() || undefined;
  const launcher = LAUNCHERS.find((launcher) => givesRank(launcher, read));
  const number = (name: string | undefined): number | undefined => {
    if (name === undefined) return undefined;
    if (/^\d+$/.test(read(name)!)) return Number(read(name));
    throw invalid(`${name} is ${JSON.stringify(environment[name])}, and must be a whole number`);
  };
  const nodes = read("SLURM_STEP_ID") && read("SLURM_STEP_NODELIST");
  return {
    rank: () => number(launcher?.rank),
    size: () => number(launcher?.size.find(read)),
    job: (rendezvous) => readJob(read, rendezvous),
    rendezvous: read("OFFRAMP_RENDEZVOUS") ?? read("MASTER_ADDR") ?? (nodes && firstNode(nodes)),
  };
}

/** Of a Slurm host list: "r[1-2]n[08-11],m5" starts with r1n08. */
const firstNode = (list: string): string =>
  list
    .replace(/\[(\d+)[^\]]*\]/g, "$1")
    .split(/[,\s]+/)
    .find(Boolean) ?? list;
