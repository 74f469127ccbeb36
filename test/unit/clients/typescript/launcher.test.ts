import { hostname } from "node:os";
import { expect, test } from "vitest";
import { readLaunch } from "../../../../clients/typescript/local/launch.js";

const TORCHRUN = { RANK: "1", WORLD_SIZE: "2", TORCHELASTIC_RUN_ID: "run", TORCHELASTIC_RESTART_COUNT: "0" };
const OPEN_MPI = { OMPI_COMM_WORLD_RANK: "3", OMPI_COMM_WORLD_SIZE: "4", PMIX_NAMESPACE: "prterun-a-7@1" };
const PMI = { PMI_RANK: "5", PMI_SIZE: "6", PMI_JOBID: "12.0" };
const BATCH = { SLURM_PROCID: "0", SLURM_NTASKS: "16", SLURM_JOB_ID: "12", SLURM_JOB_NODELIST: "n[1-4]" };
const SRUN = {
  ...BATCH,
  SLURM_PROCID: "7",
  SLURM_STEP_NUM_TASKS: "8",
  SLURM_STEP_ID: "0",
  SLURM_STEP_NODELIST: "n[3-4]",
};

test.each([
  ["no launcher", {}, undefined, undefined, ""],
  ["a batch script, which is one process", BATCH, undefined, undefined, ""],
  ["srun", SRUN, 7, 8, "slurm:12.0"],
  ["srun with no size of the step", { ...SRUN, SLURM_STEP_NUM_TASKS: undefined }, 7, 16, "slurm:12.0"],
  ["PMI's variables set by hand", { PMI_RANK: "0", PMI_SIZE: "6" }, 0, 6, ""],
  ["a script that copies srun's rank", { ...SRUN, RANK: "7", WORLD_SIZE: "8", MASTER_PORT: "1" }, 7, 8, "slurm:12.0"],
  ["ranks started by hand, in steps of their own", { ...SRUN, RANK: "1", WORLD_SIZE: "2" }, 1, 2, ""],
  ["torchrun on each node of a step", { ...SRUN, ...TORCHRUN, WORLD_SIZE: "8" }, 1, 8, "torchrun:run.0"],
  ["Open MPI 4", { ...OPEN_MPI, PMIX_NAMESPACE: "9", OMPI_MCA_orte_precondition_transports: "a" }, 3, 4, "openmpi:9.a"],
  ["PMI within Slurm", { ...SRUN, ...PMI }, 5, 6, "pmi:12.0"],
  ["Open MPI within those", { ...SRUN, ...PMI, ...OPEN_MPI }, 3, 4, "openmpi:prterun-a-7@1"],
  ["torchrun within all", { ...SRUN, ...PMI, ...OPEN_MPI, ...TORCHRUN }, 1, 2, "torchrun:run.0"],
  ["a stray RANK, which has no size", { ...OPEN_MPI, RANK: "9" }, 3, 4, "openmpi:prterun-a-7@1"],
  ["empty variables", { ...PMI, RANK: "", WORLD_SIZE: "" }, 5, 6, "pmi:12.0"],
  ["spaces and CR from a file", { RANK: " 1\r", WORLD_SIZE: "2\r" }, 1, 2, ""],
])("rank, size and job under %s", (_, environment, rank, size, job) => {
  const launch = readLaunch(environment);
  expect([launch.rank(), launch.size(), launch.job("")]).toEqual([rank, size, job]);
});

test("another step or restart is another job", () => {
  const runs = [
    SRUN,
    { ...SRUN, SLURM_STEP_ID: "1" },
    { ...SRUN, SLURM_RESTART_COUNT: "1" },
    TORCHRUN,
    { ...TORCHRUN, TORCHELASTIC_RESTART_COUNT: "1" },
  ];
  expect(new Set(runs.map((environment) => readLaunch(environment).job(""))).size).toBe(runs.length);
});

test("with torchrun's default id, runs that share a rendezvous are told apart by their store's machine", () => {
  const run = { ...TORCHRUN, TORCHELASTIC_RUN_ID: "none", MASTER_ADDR: "n3", MASTER_PORT: "29500" };
  expect(readLaunch(run).job("shared")).toBe("torchrun:none.0.29500.n3");
  expect(readLaunch({ ...run, GROUP_WORLD_SIZE: "1" }).job("shared")).toBe(`torchrun:none.0.29500.${hostname()}`);
  // The rendezvous keeps these apart, and each node may have its own name for it.
  expect(readLaunch(run).job("n3")).toBe("torchrun:none.0.29500");
});

test("a rank of mpiexec that cannot see Hydra's proxy is refused, unless its run has a name", () => {
  const hydra = { PMI_RANK: "0", PMI_SIZE: "2", PMI_FD: "6", MPI_LOCALNRANKS: "2" };
  expect(() => readLaunch(hydra).job("")).toThrow("pass job, or set PMI_JOBID");
  expect(readLaunch({ ...hydra, PMI_JOBID: "mine" }).job("")).toBe("pmi:mine");
});

test("a variable that is not a number is named, but only if it is needed", () => {
  const launch = readLaunch({ RANK: "first", WORLD_SIZE: "2" });
  expect(launch.size()).toBe(2);
  expect(launch.rank).toThrow('RANK is "first"');
});

test.each([
  [{ ...SRUN, MASTER_ADDR: "master", OFFRAMP_RENDEZVOUS: "ours:1" }, "ours:1"],
  [{ ...SRUN, MASTER_ADDR: "master", MASTER_PORT: "29500" }, "master"],
  [SRUN, "n3"],
  [{ ...SRUN, SLURM_STEP_NODELIST: "r[1-2]n[08-11,15],m5" }, "r1n08"],
  [{ ...SRUN, SLURM_STEP_NODELIST: "login,n[1-2]" }, "login"],
  [BATCH, ""],
])("the rendezvous, case %#", (environment, rendezvous) => {
  expect(readLaunch(environment).rendezvous()).toBe(rendezvous);
});
