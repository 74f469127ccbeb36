// What a process can learn of itself from the program that started it.
import { invalid } from "../../proto/errors.js";

type Environment = Readonly<Record<string, string | undefined>>;

interface Launcher {
  readonly name: string;
  readonly rank: string;
  /** The first that is set. */
  readonly size: readonly string[];
  /** Together they tell one run from another. */
  readonly job: readonly string[];
  readonly requires?: string;
}

const SLURM_STEP = ["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"];

/** Innermost first: launchers nest, and an outer one's variables leak in. Every field comes from one of them. */
const LAUNCHERS: readonly Launcher[] = [
  {
    name: "torchrun",
    rank: "RANK",
    size: ["WORLD_SIZE"],
    job: ["TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT"],
  },
  { name: "openmpi", rank: "OMPI_COMM_WORLD_RANK", size: ["OMPI_COMM_WORLD_SIZE"], job: ["PMIX_NAMESPACE"] },
  { name: "pmi", rank: "PMI_RANK", size: ["PMI_SIZE"], job: ["PMI_JOBID", "PMI_KVSNAME"] },
  // A batch script sees a rank and a size too, but is one process.
  {
    name: "slurm",
    rank: "SLURM_PROCID",
    size: ["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"],
    job: SLURM_STEP,
    requires: "SLURM_STEP_ID",
  },
];

export interface Launch {
  /** These throw if the variable is not a number, so they are read only when needed. */
  rank(): number | undefined;
  size(): number | undefined;
  readonly job: string;
  readonly rendezvous: string | undefined;
}

export function readLaunch(environment: Environment): Launch {
  const read = (name: string): string | undefined => environment[name]?.trim() || undefined;
  const launcher = LAUNCHERS.find(
    ({ rank, size, requires }) => read(rank) && size.some(read) && (!requires || read(requires)),
  );
  const number = (name: string | undefined): number | undefined => {
    if (name === undefined) return undefined;
    if (/^\d+$/.test(read(name)!)) return Number(read(name));
    throw invalid(`${name} is ${JSON.stringify(environment[name])}, and must be a whole number`);
  };
  const parts = launcher?.job.flatMap((name) => read(name) ?? []) ?? [];
  const nodes = read("SLURM_STEP_ID") && read("SLURM_STEP_NODELIST");
  return {
    rank: () => number(launcher?.rank),
    size: () => number(launcher?.size.find(read)),
    job: parts.length > 0 ? `${launcher!.name}:${parts.join(".")}` : "",
    rendezvous: read("OFFRAMP_RENDEZVOUS") ?? read("MASTER_ADDR") ?? (nodes && firstNode(nodes)),
  };
}

/** Of a Slurm host list: "r[1-2]n[08-11],m5" starts with r1n08. */
const firstNode = (list: string): string =>
  list
    .replace(/\[(\d+)[^\]]*\]/g, "$1")
    .split(/[,\s]+/)
    .find(Boolean) ?? list;
