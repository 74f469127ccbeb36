// MPI programs across the hosts of a --netns lab. The oracle is the same program on the same MPI without the shim.
import { cpSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startLab } from "../../../../cli/lab/lab.js";
import { cacheFolder } from "../../../../core/native/addons.js";
import { packagePath } from "../../../../common/versions.js";
import { offramp, useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { THOROUGH } from "../../../support/thorough.js";
import { startSlurm } from "../../core/jobs/slurm.js";
import { CONDA_MPICH, MPICH, OPEN_MPI, OPEN_MPI_5, execute, launch } from "./launch.js";
import { BUILD_MS, growthIn, mpiTools, source, succeeds } from "./support.js";
import { samples } from "../../../support/samples.js";

const lab = useLab({ nodes: 2, netns: true });
const folder = useFolder();
const { shimOf, compile, shimmed, compare, casesFor, troubleFor } = mpiTools(lab, folder, join(folder, "offramp"));

// The shims are built from only those files that the package holds.
const installed = join(folder, "package");
beforeAll(async () => {
  const pack = execute(["npm", "pack", "--dry-run", "--json", "--ignore-scripts"], { cwd: packagePath() });
  for (const { path } of JSON.parse((await succeeds(pack)).stdout)[0].files) {
    cpSync(packagePath(path), join(installed, path));
  }
  symlinkSync(packagePath("node_modules"), join(installed, "node_modules"));
  symlinkSync(join(installed, "dist/cli/main.js"), join(folder, "offramp"));
  await Promise.all([OPEN_MPI, OPEN_MPI_5, MPICH, CONDA_MPICH].map(shimOf));
}, BUILD_MS);

describe.each([OPEN_MPI, MPICH])("$name", (mpi) => {
  /** In the short form, what does not depend on the MPI runs on only one. */
  const testOn = (only: any) => (THOROUGH || mpi === only ? test : () => {});
  let cases: string, trouble: string;
  beforeAll(async () => {
    [cases, trouble] = await Promise.all([casesFor(mpi), troubleFor(mpi)]);
  });

  test("collectives, reductions and datatypes", async () => {
    const args = ["-n", 3, cases, "collectives", "reductions", "datatypes"];
    const report = await compare(mpi, args, { OFFRAMP_MPI_BLOCKING: 1 });
    expect(report).toContain("passed through: too small: below OFFRAMP_MPI_MIN_BYTES, which is 1024");
    expect(report).toContain("4 passed through: an op or a datatype that only MPI can reduce");
  });

  // MPICH does not call the shim back here, so only the shim's own thread can start a first call.
  test("buffers of every kind are private and not copied on the host, and communicators cost nothing until used", async () => {
    const report = await compare(mpi, ["-n", 2, cases, "growth", "buffers", "forks", "first_call_ahead", "thousands"]);
    expect(report).toMatch(/^grew by .*\nofframp: offloaded \d+, .*\n.*: too small: .*\n$/);
    expect(growthIn(report)).toBeLessThan(0.25);
  });

  testOn(MPICH)("requests, communicators and threads", async () => {
    const report = await compare(mpi, ["-n", 4, cases, "requests", "communicators", "threads"]);
    expect(report).toContain("3 passed through: a communicator that has no group on the DPUs");
  });

  // The report is not compared, as it counts the calls that MPI's own I/O makes.
  test("a wait for a collective and a write keeps the write going", async () => {
    const args = ["-n", 2, cases, "files"];
    const [plain, ours] = await Promise.all([launch(lab(), mpi, args), shimmed(mpi, args)].map(succeeds));
    expect(ours.stdout).toBe(plain.stdout);
    expect(ours.stderr).toMatch(/^offramp: offloaded [1-9]/);
  });

  const bindings = ["mpif.h", "use mpi", "use mpi_f08"].map((name, index) => [name, index + 1]);

  // The first two reach the same functions, so in the short form each MPI has one of them.
  test.each(THOROUGH ? bindings : [bindings[mpi === MPICH ? 0 : 1], bindings[2]])(
    "a transpose in Fortran, with %s",
    async (_, binding) => {
      const flags = [`-DBINDING=${binding}`, "-fallow-argument-mismatch"];
      const program = await compile(mpi.mpifort, `transpose${binding}`, ["transpose.F90"], ...flags);
      await compare(mpi, ["-n", 2, program]);
    },
  );

  testOn(OPEN_MPI)("a wait sleeps, and rank 0's settings hold for all", async () => {
    const other = ["env", "OFFRAMP_MPI_MIN_BYTES=1G", trouble, "late"];
    const { stdout, stderr } = await succeeds(shimmed(mpi, ["-n", 1, trouble, "late", ":", "-n", 1, ...other]));
    expect(stdout).toMatch(/^waitall: ok\nbusy: 0\.[01]\d+\nwait: ok\nsum: 4\n$/);
    expect(stderr).toBe("offramp: offloaded 2, passed through 0\n");
  });

  testOn(MPICH)("with no agent on one node, the job runs on MPI with one warning", async () => {
    const options = { hasAgent: (node: number) => node === 0 };
    const { stdout, stderr } = await succeeds(shimmed(mpi, ["-n", 4, trouble, "late"], {}, options));
    expect(stdout).toContain("sum: 16");
    expect(stderr.trim().split("\n")).toEqual([
      expect.stringMatching(/^offramp: running on plain MPI, because of rank 1: .*\/run\/offramp\/agent\.sock/),
      "offramp: offloaded 0, passed through 2",
      "offramp:   2 passed through: not every rank has an agent and a DPU",
    ]);
  });

  test("a failure goes to the communicator's error handler, and is fatal by default", async () => {
    const { stdout } = await succeeds(shimmed(mpi, ["-n", 2, trouble, "mismatch"]));
    expect(stdout).toMatch(/^handler: (offramp: MISMATCH: .*)\nwaitall: in status\nstatus: ok\nstatus: \1\nwait: ok\n/);
    const { status, stderr } = await shimmed(mpi, ["-n", 2, trouble, "fatal"]);
    expect(status).not.toBe(0);
    expect(stderr).toContain("offramp: MISMATCH: ");
  });

  testOn(OPEN_MPI)("a lost DPU fails the calls that need it", async () => {
    const { stdout } = await succeeds(shimmed(mpi, ["-n", 2, trouble, "kill", lab().nodes[1].dpu!.pid]));
    expect(stdout).toMatch(/^status: offramp: PEER_LOST: .*\nhandler: .*\nwait: offramp: PEER_LOST: /m);
    await lab().paired();
  });

  test("the shim of the other MPI warns once, and changes nothing", async () => {
    const env = { LD_PRELOAD: await shimOf(mpi === MPICH ? OPEN_MPI : MPICH) };
    const { stdout, stderr } = await succeeds(shimmed(mpi, ["-n", 2, trouble, "late"], env));
    expect(stdout).toContain("sum: 4");
    expect(stderr).toMatch(/^offramp: running on plain MPI: this shim was built for another MPI.*\n$/);
  });

  test("a process that never calls MPI loads nothing more", async () => {
    const shim = await shimOf(mpi);
    const loaded = async (env: object) => {
      const { stdout } = await succeeds(execute(["cat", "/proc/self/maps"], { env: { ...process.env, ...env } }));
      return new Set(stdout.match(/\/.*\.so.*/g));
    };
    expect(await loaded({ LD_PRELOAD: shim, LD_BIND_NOW: "1" })).toEqual((await loaded({})).add(shim));
  });
});

// site.test.ts runs mpi4py on MPICH.
test.each(THOROUGH ? [OPEN_MPI, CONDA_MPICH] : [OPEN_MPI])("mpi4py on $name", async (mpi) => {
  await compare(mpi, ["-n", 2, mpi.python, source("with_mpi4py.py")]);
});

describe("Open MPI 5", () => {
  const mpi = OPEN_MPI_5;

  test("collectives, datatypes, requests, communicators and threads", async () => {
    await compare(mpi, [
      "-n",
      3,
      await casesFor(mpi),
      "collectives",
      "datatypes",
      "requests",
      "communicators",
      "threads",
    ]);
  });

  test("Fortran's uneven collectives stay within their memory, by valgrind", async () => {
    const program = await compile(mpi.mpifort, "uneven", ["uneven.f90"], "-g");
    const plain = await succeeds(launch(lab(), mpi, ["-n", 2, program]));
    const valgrind = [
      "valgrind",
      "--quiet",
      "--read-inline-info=no",
      "--undef-value-errors=no",
      "--error-exitcode=9",
      `--suppressions=${source("valgrind.supp")}`,
    ];
    const ranks = ["-n", 1, ...valgrind, program, ":", "-n", 1, program];
    const { stdout, stderr } = await succeeds(shimmed(mpi, ranks, { OFFRAMP_MPI_INIT_TIMEOUT: 90 }));
    expect(stdout).toBe(plain.stdout);
    expect(stderr).toContain("offramp: offloaded 4, passed through 0\n");
  });
});

test("the sample for sbatch starts a job with the shim", async () => {
  const own = await startLab({ nodes: 2, netns: true });
  onTestFinished(() => own.stop());
  await own.paired();
  const slurm = await startSlurm(own);
  onTestFinished(() => slurm.stop());
  const variables = [
    `MPICC=${CONDA_MPICH.mpicc}`,
    `CACHE_DIRECTORY=${dirname(cacheFolder())}`,
    "SLURM_MPI_TYPE=pmi2",
    "OFFRAMP_MPI_FLOATS=1",
    "FI_PROVIDER=tcp",
  ];
  const output = join(folder, "sbatch.out");
  const sbatch = ["sbatch", `--output=${output}`, packagePath("packaging/slurm/job.sbatch")];
  await slurm.run("env", ...variables, ...sbatch, await troubleFor(CONDA_MPICH), "late");
  await expect.poll(() => slurm.run("squeue", "--noheader"), { timeout: 90_000, interval: 500 }).toBe("");
  const printed = readFileSync(output, "utf8");
  expect(printed).toContain("sum: 4\n");
  expect(printed).toContain("offramp: offloaded 2, passed through 0\n");
});

test("a setting that cannot be read is ignored, with a warning", async () => {
  const env = { OFFRAMP_MPI_REPORT: " Yes\r", OFFRAMP_MPI_MIN_BYTES: "1 MiB", OFFRAMP_MPI_BLOCKING: "always" };
  const { stderr } = await succeeds(shimmed(OPEN_MPI, ["-n", 2, await troubleFor(OPEN_MPI), "late"], env));
  expect(stderr).toMatch(/^offramp: ignoring OFFRAMP_MPI_BLOCKING.*\n.*passed through 2\n.*which is 1048576\n$/);
});

describe("offramp mpi-shim", () => {
  test("builds once for each MPI", async () => {
    const path = await shimOf(MPICH);
    const built = statSync(path).mtimeMs;
    expect(offramp(["mpi-shim"], { env: { MPICC: MPICH.mpicc } }).stdout).toBe(`${path}\n`);
    expect(statSync(path).mtimeMs).toBe(built);
    expect(path).not.toBe(await shimOf(OPEN_MPI));
  });

  test.each([
    ["no-such-mpicc", {}, /no such program\nName the MPI compiler wrapper/],
    ["true", {}, /not the compiler wrapper of an MPI/],
    [MPICH.mpicc, { XDG_CACHE_HOME: join(folder, "my cache") }, /cannot hold a space.*XDG_CACHE_HOME/],
  ])("says what is wrong with --mpicc %s %o", (mpicc, env, message) => {
    const stderr = expect.stringMatching(message);
    expect(offramp(["mpi-shim", "--mpicc", mpicc], { env })).toEqual({ status: 2, stdout: "", stderr });
  });

  test("the manual's samples run, and print what it shows", async () => {
    const [{ code: headline }, { code, output }] = samples("sh", "users/mpi.md");
    for (const tool of ["mpicc", "mpirun"]) symlinkSync(`/usr/bin/${tool}.openmpi`, join(folder, tool));
    const env = {
      ...{ ...process.env, PATH: `${folder}:${process.env.PATH}:/usr/sbin`, OMPI_MCA_rmaps_base_oversubscribe: "1" },
      ...{ OMPI_ALLOW_RUN_AS_ROOT: "1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1" },
    };
    const [{ code: profile }] = samples("sh", "users/profile.md");
    const script = `ip link set lo up\nexec 2>&1\n${code}cp overlap app\nofframp lab -- sh -c '${headline}'\n${profile}`;
    const { stdout } = await succeeds(execute(["unshare", "--net", "sh", "-ec", script], { cwd: installed, env }));
    expect(stdout).toContain(output);
    expect(stdout.split(output!)[1]).toMatch(/^the sum is \d+$/m);
    expect(stdout).not.toContain("plain MPI");
    expect(readFileSync(join(installed, "app.html"), "utf8")).toContain("Iallreduce");
  });
});
