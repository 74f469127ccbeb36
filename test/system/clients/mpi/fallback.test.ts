// Programs whose calls the DPUs cannot or should not take. Each must give what it gives on plain MPI.
import { beforeAll, describe, expect, test } from "vitest";
import { useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { THOROUGH, withRepeats } from "../../../support/thorough.js";
import { CONDA_MPICH, MPICH, OPEN_MPI, OPEN_MPI_5, launch } from "./launch.js";
import { BUILD_MS, fabricBytes, growthIn, mpiTools, succeeds } from "./support.js";

const lab = useLab({ nodes: 2, netns: true });
const { shimOf, compile, shimmed, compare, casesFor, troubleFor } = mpiTools(lab, useFolder());

/** For tests whose result does not depend on the MPI. */
const EITHER = withRepeats<any>([MPICH], [OPEN_MPI]);

beforeAll(() => Promise.all([OPEN_MPI, OPEN_MPI_5, MPICH, CONDA_MPICH].map(shimOf)), BUILD_MS);

// Each MPI gives the shim control in a different way, and MPICH has one more way for programs with threads.
describe.each([OPEN_MPI, OPEN_MPI_5, MPICH, CONDA_MPICH])(
  "on $name, a call that one rank refuses runs in MPI on all ranks",
  (mpi) => {
    const isMpich = mpi.name.includes("MPICH");
    // MPICH's ranks spin without yielding, so they get a core each.
    const run = async (cases: string[], env = {}) =>
      compare(mpi, ["-n", isMpich ? 2 : 3, await casesFor(mpi), ...cases], { OFFRAMP_MPI_BLOCKING: 1, ...env });
    // Two of the runs use private duplicates, as an MPI with no persistent collectives does.
    const OFFRAMP_MPI_PERSISTENT = mpi === OPEN_MPI || mpi === MPICH ? 0 : 1;

    // The short form has each way of getting control once, and both kinds of duplicate.
    const short = { [OPEN_MPI.name]: ["one thread"], [OPEN_MPI_5.name]: ["threads"], [MPICH.name]: ["threads"] };

    test.each(THOROUGH ? ["one thread", "threads"] : (short[mpi.name] ?? ["one thread"]))(
      "with %s",
      async (threads) => {
        const report = await (threads === "threads"
          ? run(["refusals", "device_threads"], { OFFRAMP_MPI_PERSISTENT })
          : run(["device_collectives", "refusals"]));
        expect(report).toMatch(/\d passed through: a buffer that is not host memory/);
        expect(report).toMatch(/ 1 passed through: a buffer that .* a pending call uses/);
        expect(report).toMatch(/ 4 passed through: an uneven call on a communicator that has no group yet/);
        expect(report).toMatch(/\d passed through: refused by another rank/);
        expect(report).toMatch(/\d passed through: not offered, as the calls before it were refused/);
      },
    );
  },
);

test.each([OPEN_MPI, MPICH])("$name decides whether one buffer may be both input and output", async (mpi) => {
  const args = ["-n", 2, await compile(mpi.mpicc, "aliased", ["aliased.c"])];
  const plain = await succeeds(launch(lab(), mpi, args));
  const { stdout, stderr } = await succeeds(shimmed(mpi, args, { OFFRAMP_MPI_BLOCKING: 1 }));
  expect(stdout).toBe(plain.stdout);
  expect(stdout).toMatch(/^call 0: error class [1-9].*\nsum: 3\n$/s);
  const [offloaded, passed] = mpi === OPEN_MPI ? [4, 12] : [2, 10];
  expect(stderr).toContain(
    `offloaded ${offloaded}, passed through ${passed}\nofframp:   ${passed} passed through: invalid arg`,
  );
});

describe("a bad pointer harms no agent", () => {
  const run = async (...args: string[]) => shimmed(OPEN_MPI, ["-n", 2, await pointers(), ...args]);
  const pointers = () => compile(OPEN_MPI.mpicc, "pointers", ["pointers.c"]);
  const pids = () => lab().nodes.flatMap(({ host, dpu }) => [host.pid, dpu!.pid]);

  test("a pointer that is bad from the start faults in MPI, as without the shim", async () => {
    const before = pids();
    const plain = await succeeds(launch(lab(), OPEN_MPI, ["-n", 2, await pointers(), "read-only"]));
    expect(plain.stdout).toMatch(/^fault in the buffer\n.*\nsum: 2\n$/);
    const { stdout, stderr } = await succeeds(run("read-only"));
    expect(stdout).toBe(plain.stdout);
    expect(stderr).toContain("offloaded 2, passed through 1\nofframp:   1 passed through: a buffer that cannot be");
    expect(pids()).toEqual(before);
  });

  test("a pointer that goes bad during the call is an error, and other communicators go on", async () => {
    const before = pids();
    const { stdout, stderr } = await succeeds(run("unmapped"));
    expect(stdout).toMatch(/^wait: offramp: INVALID_ARGUMENT: .*\nsum: 2\n$/);
    expect(stderr).toBe("offramp: offloaded 3, passed through 0\n");
    expect(pids()).toEqual(before);
  });
});

describe("a rank that is not direct", () => {
  const INDIRECT = ["env", "OFFRAMP_DIRECT=0"];

  test.each(EITHER)("on $name, keeps only its own communicators on MPI", async (mpi) => {
    const program = [await casesFor(mpi), "without_the_last"];
    const report = await compare(mpi, ["-n", 2, ...program, ":", "-n", 1, ...INDIRECT, ...program]);
    const why = "rank 2 is not direct: .*OFFRAMP_DIRECT";
    expect(report.trim().split("\n").sort()).toEqual([
      expect.stringMatching(`^offramp:   2 passed through: OFFRAMP_MPI_INDIRECT is not 1, and ${why}`),
      expect.stringMatching("^offramp:   3 passed through: too small"),
      expect.stringMatching(`^offramp: MPI_COMM_WORLD runs on plain MPI, as ${why}`),
      "offramp: offloaded 1, passed through 5",
    ]);
  });

  test("offloads by copying if the job asks for that", async () => {
    const program = [await casesFor(OPEN_MPI), "growth", "buffers", "forks", "collectives"];
    const ranks = ["-n", 1, ...INDIRECT, ...program, ":", "-n", 1, ...program];
    expect(growthIn(await compare(OPEN_MPI, ranks, { OFFRAMP_MPI_INDIRECT: 1 }))).toBeGreaterThan(0.9);
  });
});

test("communicators beyond the limit on private duplicates stay with MPI", async () => {
  const args = ["-n", 2, await casesFor(MPICH), "crowd"];
  const { stdout, stderr } = await succeeds(shimmed(MPICH, args, { OFFRAMP_MPI_PERSISTENT: 0 }));
  expect(stdout).toBe((await succeeds(launch(lab(), MPICH, args))).stdout);
  expect(stderr).toMatch(/^offramp: a communicator runs on plain MPI: .*256 communicators/);
  expect(stderr).toMatch(/offloaded 2, .* 1 passed through: a communicator that has no group/s);
});

test.each(EITHER)("on $name, a rank without the shim ends the job and is named", async (mpi) => {
  const program = [await troubleFor(mpi), "late"];
  const ranks = ["-n", 2, ...program, ":", "-n", 1, "env", "LD_PRELOAD=", ...program, ":", "-n", 2, ...program];
  const { status, stderr } = await shimmed(mpi, ranks, { OFFRAMP_MPI_INIT_TIMEOUT: 4 });
  expect(status).toBeGreaterThan(0);
  expect(stderr.match(/offramp: rank \d+ has not loaded the shim/g)).toEqual([
    "offramp: rank 2 has not loaded the shim",
  ]);
});

test("by default, an alltoallv is offloaded only on an MPI that calls the shim back while it blocks", async () => {
  const report = async (mpi: any) => {
    const args = ["-n", 2, await casesFor(mpi), "collectives"];
    return (await succeeds(shimmed(mpi, args, { OFFRAMP_MPI_ALLTOALLV: "" }))).stderr;
  };
  expect(await report(MPICH)).toContain(
    "6 passed through: an uneven call, such as an alltoallv, and OFFRAMP_MPI_ALLTOALLV is not 1",
  );
  expect(await report(OPEN_MPI)).not.toContain("alltoallv");
});

test("a rank that cannot tell a GPU's memory from the host's keeps the job on MPI, and says so", async () => {
  const LD_PRELOAD = `${await shimOf(OPEN_MPI)}:${await compile("gcc", "forbidden.so", ["forbidden.c"], "-shared", "-fPIC")}`;
  const { stdout, stderr } = await succeeds(
    shimmed(OPEN_MPI, ["-n", 2, await troubleFor(OPEN_MPI), "late"], { LD_PRELOAD }),
  );
  expect(stdout).toContain("sum: 4");
  expect(stderr).toMatch(/^offramp: running on plain MPI, because of rank 0: it may not call process_vm_readv/);
});

describe("a profiler that is linked into the program", () => {
  async function profiled(mpi: any, name: string, flags: string[], env = {}) {
    const library = await compile(mpi.mpicc, `${name}.so`, ["profiler.c"], "-shared", "-fPIC", ...flags);
    const program = await compile(mpi.mpicc, name, ["trouble.c"], library);
    const { stdout, stderr } = await succeeds(shimmed(mpi, ["-n", 2, program, "late"], env));
    expect(stdout).toMatch(/^sum: 4\nprofiled: 2 starts, 1 waits, 1 duplicates\n$/m);
    return stderr;
  }

  test.each(EITHER)("sees the program's calls and no others, on $name", async (mpi) => {
    expect(await profiled(mpi, "pmpi", [])).toContain("offloaded 2, passed through 0");
    expect(await profiled(mpi, "pmpi", [], { OFFRAMP_MPI_MIN_BYTES: "1G" })).toContain("offloaded 0, passed through 2");
  });

  test("keeps the job on MPI if it would take calls past the shim", async () => {
    const stderr = await profiled(OPEN_MPI, "dlsym", ["-DBY_DLSYM"]);
    expect(stderr).toMatch(/^offramp: running on plain MPI: \S+dlsym.so wraps MPI without PMPI\..*\n$/);
  });
});

describe("when one node's agent is at its limits", () => {
  const limits = { memberships: 2, memory_bytes: "20M", calls: 6 };
  const tight = useLab({ netns: true, config: (name) => (name === "host1" ? { limits } : undefined) });
  const run = (mpi: any, args: unknown[], env = {}) => succeeds(shimmed(mpi, args, env, {}, tight));

  test("communicators that get no group stay with MPI, on every rank", async () => {
    const args = ["-n", 4, await casesFor(OPEN_MPI), "communicators"];
    const { stdout, stderr } = await run(OPEN_MPI, args);
    expect(stdout).toBe((await run(OPEN_MPI, args, { LD_PRELOAD: "" })).stdout);
    expect(stderr).toMatch(/^offramp: a communicator runs on plain MPI: .*memberships/m);
    expect(stderr).toMatch(/\d passed through: an agent refused the communicator a group/);
    // Only the communicator of node 0's own ranks has a group.
    expect(stderr).toContain("offramp: offloaded 1, ");
  });

  test("a call with no room for its copy goes to MPI, and the next is offloaded", async () => {
    const args = ["-n", 2, "env", "OFFRAMP_DIRECT=0", await troubleFor(OPEN_MPI), "large"];
    const { stdout, stderr } = await run(OPEN_MPI, args, { OFFRAMP_MPI_INDIRECT: 1 });
    expect(stdout).toBe("waitall: ok\nlarge sum: 2\nwait: ok\nsum: 2\n");
    expect(stderr).toMatch(/^offramp: a call runs on plain MPI: .*memory_bytes/m);
    expect(stderr).toContain("offramp: offloaded 1, passed through 1\n");
  });

  test.each(EITHER)("on $name, calls beyond the limit on calls in flight go to MPI", async (mpi) => {
    const args = ["-n", 2, await casesFor(mpi), "requests"];
    const { stdout, stderr } = await run(mpi, args);
    expect(stdout).toBe((await run(mpi, args, { LD_PRELOAD: "" })).stdout);
    expect(stderr).toMatch(/^offramp: a call runs on plain MPI: limits.calls is 6/m);
    expect(stderr).toMatch(/^offramp: offloaded [1-9]/m);
  });
});

describe("on a tcp link", () => {
  const slow = useLab({ netns: true, link: "tcp" });
  const run = async (env: object) =>
    succeeds(shimmed(OPEN_MPI, ["-n", 2, await troubleFor(OPEN_MPI), "late"], env, {}, slow));

  test("the job runs on MPI, with one warning", async () => {
    const before = fabricBytes(slow());
    const { stdout, stderr } = await run({});
    expect(stdout).toContain("sum: 4");
    expect(stderr.trim().split("\n")).toEqual([
      expect.stringMatching(/^offramp: MPI_COMM_WORLD runs on plain MPI, as rank 0 is not direct: .*tcp/),
      "offramp: offloaded 0, passed through 2",
      expect.stringMatching(/^offramp: {3}2 passed through: OFFRAMP_MPI_INDIRECT is not 1, and rank 0 .*tcp/),
    ]);
    expect(fabricBytes(slow())[0] - before[0]).toBeLessThan(100_000);
  });

  test("the job is offloaded if a setting asks for that", async () => {
    expect((await run({ OFFRAMP_MPI_TCP: 1 })).stderr).toBe("offramp: offloaded 2, passed through 0\n");
  });
});
