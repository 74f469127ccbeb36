// Unchanged programs of other people's libraries under `offramp run`, and ours under their launchers. Needs root,
// Debian's MPICH, libpmi2 and Open MPI with mpi4py, and conda-forge's MPICH and Open MPI in .tools/.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { beforeAll, describe, expect, test } from "vitest";
import { findMachine } from "../../../../cli/lab/lab-file.js";
import { spawnOn } from "../../../../cli/lab/run.js";
import { packagePath } from "../../../../common/versions.js";
import { useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { samples } from "../../../support/samples.js";
import { sentToFabric, sortedLines } from "./support.js";
import { expectRunsApart, prepareTwoRuns } from "./two-runs.js";

const MPICH_5 = packagePath(".tools/envs/mpich");
const OPEN_MPI_5 = packagePath(".tools/envs/openmpi5");
const MPIRUN_FLAGS = "--allow-run-as-root --oversubscribe -n 2";

const folder = useFolder();
const lab = useLab({ nodes: 2, netns: true });

function compile(compiler: string, source: string, name: string, ...flags: string[]) {
  const words = ["-Wall", "-Wextra", "-Werror", packagePath(source), "-o", name, ...flags];
  return promisify(execFile)(compiler, words, { cwd: folder, env: { ...process.env, MPICH_CC: "cc", OMPI_CC: "cc" } });
}
const compileWithMpich5 = (source: string, name: string) =>
  compile(`${MPICH_5}/bin/mpicc`, source, name, `-Wl,-rpath,${MPICH_5}/lib`);

beforeAll(async () => {
  await Promise.all([
    compile("mpicc.mpich", "test/system/core/jobs/mpi.c", "mpich4"),
    compileWithMpich5("test/system/core/jobs/mpi.c", "mpich5"),
    compile("cc", "test/system/core/jobs/pmi2.c", "pmi2", "-lpmi2"),
    compile("mpicc.openmpi", "test/system/core/jobs/size.c", "openmpi4"),
    compile(`${OPEN_MPI_5}/bin/mpicc`, "test/system/core/jobs/size.c", "openmpi5"),
    prepareTwoRuns(folder),
  ]);
});

/** Runs a script on node0's host. */
async function shell(script: string) {
  const command = ["timeout", "90", "sh", "-ec", script];
  const child = spawnOn(lab(), lab().nodes[0].host, command, { cwd: folder, stdio: ["ignore", "pipe", "pipe"] });
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout!), text(child.stderr!), once(child, "exit")]);
  return { status, lines: sortedLines(stdout), stderr };
}

const run = (words: string) => shell(`offramp run ${words}`);
const networkOf = (name: string) => readlinkSync(`/proc/${findMachine(lab(), name).pid}/ns/net`);
const success = (...lines: string[]) => ({ status: 0, lines, stderr: "" });

test("the manual's commands give the manual's table of partners", async () => {
  const [withMpicc, withDevices] = samples("sh", "users/jobs.md").filter(({ code }) => code.includes("./partners"));
  const [first, table, overTcp] = [withMpicc.code, withMpicc.output!, withDevices.code];
  expect(table).toContain("rank 3 is dpu 1, and its partner is 1");
  copyFileSync(packagePath("docs/examples/partners.c"), join(folder, "partners.c"));
  expect(await shell(first)).toEqual(success(...sortedLines(table)));
  await compileWithMpich5("docs/examples/partners.c", "partners");
  expect(await shell(`UCX_TLS=tcp,self ${overTcp}`)).toEqual(success(...sortedLines(table)));
});

describe.each(["./mpich4", "./mpich5"])("%s", (program) => {
  // Over TCP, MPICH 4.0 can hang in MPI_Finalize under any launcher, so this job ends by aborting.
  test("sums across hosts and DPUs, shares memory only within each, and aborts with the job's status", async () => {
    const before = lab().nodes.map(sentToFabric);
    // The lab's machines share a kernel, through which UCX would otherwise take a short cut.
    const hosts = `--genv UCX_TLS=tcp,self -n 3 --env UCX_NET_DEVICES=enp3s0f0np0 ${program} sum`;
    const dpus = `-n 2 --on dpu --env UCX_NET_DEVICES=enp3s0f0s0 ${program} sum`;
    expect(await run(`${hosts} : ${dpus}`)).toEqual({
      status: 42,
      lines: [
        `0: app 0, 2 in ${networkOf("host0")}, 0 wrong`,
        `1: app 0, 2 in ${networkOf("host0")}, 0 wrong`,
        `2: app 0, 1 in ${networkOf("host1")}, 0 wrong`,
        `3: app 1, 1 in ${networkOf("dpu0")}, 0 wrong`,
        `4: app 1, 1 in ${networkOf("dpu1")}, 0 wrong`,
      ],
      stderr: expect.stringContaining("rank 4 on dpu1 aborted"),
    });
    lab().nodes.forEach((node, index) => expect(sentToFabric(node) - before[index]).toBeGreaterThan(500_000));
  });

  test("publishes a name to another node", async () => {
    expect(await run(`-n 2 ${program} names`)).toEqual(success("tag#0$port#7$, then gone"));
  });
});

test("plain mpicc, which the benchmarks use, is still Open MPI's", async () => {
  expect((await shell("mpicc --showme:version 2>&1")).lines).toEqual([expect.stringContaining("Open MPI")]);
});

test("a rank that leaves without MPI_Finalize ends the job", async () => {
  const { status, stderr } = await run("-n 2 ./mpich4 vanish");
  expect([status, stderr]).toEqual([1, expect.stringMatching(/rank 1 on host1 .*MPI_Finalize/)]);
});

describe("MPICH 5 starts children on the DPUs, which talk to their parents", () => {
  test("MPI_Comm_spawn", async () => {
    expect(await run("-n 2 ./mpich5 spawn")).toEqual(
      success(
        `child 0 of 2: "a b=c" in ${networkOf("dpu0")}`,
        `child 1 of 2: "a b=c" in ${networkOf("dpu1")}`,
        "parents heard 201",
      ),
    );
  });

  test("MPI_Comm_spawn_multiple", async () => {
    expect(await run("-n 2 ./mpich5 spawn-multiple")).toEqual(
      success(
        `child 0 of 3: "first" in ${networkOf("dpu1")}`,
        `child 1 of 3: "second" in ${networkOf("dpu0")}`,
        `child 2 of 3: "second" in ${networkOf("dpu0")}`,
        "parents heard 303",
      ),
    );
  });

  test("a missing program is an error that the parents survive", async () => {
    const { status, lines } = await run(`-n 2 ./mpich5 spawn ${join(folder, "missing")}`);
    expect([status, lines]).toEqual([0, ["0: the spawn failed", "1: the spawn failed"]]);
  });
});

describe("libpmi2", () => {
  test("puts, fences, gets and spawns", async () => {
    const mapping = "(vector,(0,1,2),(1,1,1))";
    expect(await run("-n 3 ./pmi2")).toMatchObject({
      status: 0,
      lines: [
        ...[0, 1].map((rank) => `child ${rank} of 2 on a dpu: x;y z, from;parent`),
        ...[0, 1, 2].map((rank) => `rank ${rank} of ${mapping}: a;b c=${(rank + 1) % 3}`),
        "refused a missing program",
      ],
    });
  });

  test("aborts with its message", async () => {
    expect(await run("-n 1 ./pmi2 abort")).toMatchObject({ status: 1, stderr: expect.stringContaining("no more") });
  });
});

test.each([
  ["MPICH 4", "mpiexec.mpich -n 2"],
  ["MPICH 5 with two proxies", `${MPICH_5}/bin/mpiexec -launcher fork -hosts a,b -localhost 127.0.0.1 -n 2`],
  ["MPICH with a wrapper, within another job", "PMI_JOBID=outer COPY_RANK=1 mpiexec.mpich -n 2"],
  ["MPICH with PMI_PORT", "COPY_RANK=1 mpiexec.mpich -pmi-port -n 2"],
  ["Open MPI 4", `mpirun.openmpi ${MPIRUN_FLAGS}`],
  ["Open MPI 5", `${OPEN_MPI_5}/bin/mpirun ${MPIRUN_FLAGS}`],
])("two runs under %s do not mix their ranks", async (_, launcher) => {
  await expectRunsApart(lab(), folder, launcher, async (script) => {
    const { status, lines, stderr } = await shell(script);
    expect(status, stderr).toBe(0);
    return lines;
  });
});

describe("Open MPI", () => {
  test.each([
    ["4", "./openmpi4"],
    ["5", "./openmpi5"],
    [
      "4 in mpi4py, behind a script",
      `sh -c '/usr/bin/python3 -c "from mpi4py import MPI; print(MPI.COMM_WORLD.size)"'`,
    ],
  ])("%s fails rather than run as singletons, and names mpirun", async (_, program) => {
    const { status, lines, stderr } = await run(`-n 2 ${program}`);
    expect([status === 0, lines, stderr]).toEqual([false, [], expect.stringMatching(/with-mpirun|use "mpirun"/)]);
  });

  test.each([
    ["4", "mpirun.openmpi", "./openmpi4"],
    ["5", `${OPEN_MPI_5}/bin/mpirun`, "./openmpi5"],
  ])("%s runs under an mpirun that a rank starts, and as a job of one", async (_, mpirun, program) => {
    const nested = await run(`-n 1 ${mpirun} ${MPIRUN_FLAGS} ${program} : -n 1 --on dpu true`);
    expect(nested).toEqual(success("size 2", "size 2"));
    expect(await run(`-n 1 ${program}`)).toEqual(success("size 1"));
  });
});
