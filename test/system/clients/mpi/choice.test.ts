// The shim chooses by measurement, on clocks that these programs fake. The oracle is the same program on plain MPI.
import { beforeAll, describe, expect, test } from "vitest";
import { useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { THOROUGH, withRepeats } from "../../../support/thorough.js";
import { CONDA_MPICH, MPICH, OPEN_MPI, OPEN_MPI_5, launch } from "./launch.js";
import { BUILD_MS, mpiTools, succeeds } from "./support.js";

const lab = useLab({ nodes: 2, netns: true });
const { shimOf, compile, shimmed } = mpiTools(lab, useFolder());
const MPIS = withRepeats<any>([OPEN_MPI, CONDA_MPICH], [OPEN_MPI_5, MPICH]);
const DEFAULTS = { OFFRAMP_MPI_MIN_BYTES: "", OFFRAMP_MPI_ALLTOALLV: "" };

beforeAll(() => Promise.all(MPIS.map(shimOf)), BUILD_MS);

/** The program exports its clock, for the shim to find. */
const build = (mpi: any, name: string) => compile(mpi.mpicc, name, [`${name}.c`], "-O1", "-w", "-rdynamic");

/** Returns the report. */
async function compare(mpi: any, ranks: number, name: string, args: unknown[], env: object): Promise<string> {
  const command = ["-n", ranks, await build(mpi, name), ...args];
  const plain = await succeeds(launch(lab(), mpi, command));
  const { stdout, stderr } = await succeeds(shimmed(mpi, command, env));
  expect(stdout).toBe(plain.stdout);
  return stderr;
}

const countIn = (report: string, pattern: RegExp) => Number(pattern.exec(report)?.[1] ?? 0);
const offloadedIn = (report: string) => countIn(report, /offloaded (\d+),/);

describe("every collective in every form", () => {
  // MPICH's ranks spin without yielding, so they get a core each.
  const ranksOf = (mpi: any) => (mpi.name.includes("MPICH") ? 2 : 3);
  // The shim does not offload persistent calls on MPICH before 4.3.
  const formsOf = (mpi: any) => (mpi === MPICH ? "bn" : "bnp");

  test.each(THOROUGH ? MPIS : [OPEN_MPI])("on $name, is offloaded if the settings force it", async (mpi) => {
    const forms = formsOf(mpi);
    const report = await compare(mpi, ranksOf(mpi), "every", [2, forms], { OFFRAMP_MPI_OFFLOAD: "always" });
    // 21 collectives in each form and 4 variants, 6 times each. The first uneven calls on a communicator go to MPI.
    const early = countIn(report, /(\d+) passed through: an uneven call on a communicator that has no group yet/);
    expect(offloadedIn(report) + early).toBe(21 * forms.length * 4 * 6);
    expect(early).toBeLessThan(500);
  });

  test.each(THOROUGH ? MPIS : [CONDA_MPICH])(
    "on $name, gives the same bytes however the choice changes, and whichever rank refuses",
    async (mpi) => {
      const device = mpi === OPEN_MPI_5 || mpi === CONDA_MPICH ? ["device"] : [];
      const report = await compare(mpi, ranksOf(mpi), "every", [40, formsOf(mpi), ...device], {
        OFFRAMP_MPI_OFFLOAD: "auto",
      });
      expect(offloadedIn(report)).toBeGreaterThan(60);
      expect(countIn(report, /(\d+) passed through: no gain/)).toBeGreaterThan(300);
    },
  );
});

describe("at default settings", () => {
  const run = (name: string, env = {}, mpi: any = OPEN_MPI, ranks = 2) =>
    compare(mpi, ranks, "careless", [name], { ...DEFAULTS, ...env });

  test("blocking calls get a trial, and a tie leaves them with MPI", async () => {
    const offloaded = offloadedIn(await run("sums"));
    expect(offloaded).toBeGreaterThan(0);
    expect(offloaded).toBeLessThan(10);
  });

  test.each([
    [{}, 0],
    [{ OFFRAMP_MPI_FLOATS: 1 }, 60],
    [{ OFFRAMP_MPI_MIN_BYTES: "256K" }, 60],
    [{ OFFRAMP_MPI_BLOCKING: 1 }, 120],
    [{ OFFRAMP_MPI_OFFLOAD: "always" }, 120],
    [{ OFFRAMP_MPI_OFFLOAD: "always", OFFRAMP_MPI_FLOATS: 0 }, 0],
    [{ OFFRAMP_MPI_OFFLOAD: "never", OFFRAMP_MPI_FLOATS: 1 }, 0],
  ])("float reductions follow the settings %o alone", async (env, offloaded) => {
    const program = await build(OPEN_MPI, "careless");
    const { stderr } = await succeeds(shimmed(OPEN_MPI, ["-n", 2, program, "floats"], { ...DEFAULTS, ...env }));
    expect(offloadedIn(stderr)).toBe(offloaded);
  });

  test("counts that differ between ranks are left to MPI", async () => {
    expect(await run("roomy")).toMatch(/\d passed through: sizes, ops or roots that differ/);
  });

  test("a rank with no neighbours may skip its calls", async () => {
    expect(await run("isolated", {}, OPEN_MPI, 3)).toContain("60 passed through: a topology in which a rank has no");
  });

  test.each(withRepeats<any>([OPEN_MPI], [CONDA_MPICH]))(
    "on $name, a rank may get far ahead of the votes",
    async (mpi) => {
      expect(await run("ahead", {}, mpi)).toMatch(/offloaded [1-9]|refused by another rank|not offered/);
    },
  );

  test.each(["skipping", "capacity", "eager", "finishing"])("the program %s runs as on plain MPI", async (name) => {
    expect(offloadedIn(await run(name))).toBe(0);
  });

  test.each([OPEN_MPI, CONDA_MPICH])("on $name, a vote keeps no communicator alive", async (mpi) => {
    expect(await run("freeing", {}, mpi)).toContain("480 passed through: still measuring");
  });

  test("a job that has lost a DPU makes no more trials", async () => {
    const program = await build(OPEN_MPI, "careless");
    const plain = await succeeds(launch(lab(), OPEN_MPI, ["-n", 2, program, "sums"]));
    const args = ["-n", 2, program, "sums", lab().nodes[1].dpu!.pid];
    const { stdout, stderr } = await succeeds(shimmed(OPEN_MPI, args, DEFAULTS));
    expect(stdout).toBe(plain.stdout);
    expect(offloadedIn(stderr)).toBe(0);
    await lab().paired();
  });
});
