// `offramp profile` on programs whose calls are known. Times are only compared with each other, or with sleeps.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { CLI } from "../../../../cli/lab/agent.js";
import { ISOLATED } from "../../../bench/isolated.js";
import { useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { withRepeats } from "../../../support/thorough.js";
import { MPICH, OPEN_MPI, OPEN_MPI_5, execute, launch } from "../../clients/mpi/launch.js";
import { BUILD_MS, mpiTools, succeeds } from "../../clients/mpi/support.js";
import { HOSTILE, mpirun, profile } from "./support.js";

const lab = useLab({ nodes: 2, netns: true });
const folder = useFolder();
const { shimOf, compile } = mpiTools(lab, folder);
const programFor = (mpi: any) => compile(mpi.mpicc, "calls", ["../../cli/profile/calls.c"], "-pthread");
const run = async (mpi: any, ranks: number, cases: string[], flags: unknown[] = []) =>
  succeeds(profile(folder, mpi, [...mpirun(mpi, ranks), await programFor(mpi), ...cases], flags));

const total = (rows: any[], field: string) => rows.reduce((sum, row) => sum + row[field], 0);
const rowOf = (json: any, call: string) => json.rows.find((row: any) => row.call === call);

/** The calls and the bytes of each function. */
function totals({ rows }: any) {
  const of = (call: string) => rows.filter((row: any) => row.call === call);
  return Object.fromEntries(rows.map(({ call }: any) => [call, [total(of(call), "calls"), total(of(call), "bytes")]]));
}

/** Bytes over the three ranks, worked out from calls.c. */
const COLLECTIVES = {
  ...{ Barrier: 0, Bcast: 120, Allreduce: 84, Reduce: 72, Scan: 60, Exscan: 48, Reduce_scatter: 72 },
  ...{
    Reduce_scatter_block: 108,
    Gather: 8 + 24 + 8,
    Gatherv: 4 + 24 + 12,
    Scatter: 12 + 36 + 12,
    Scatterv: 2 + 12 + 6,
  },
  ...{ Allgather: 180, Allgatherv: 36, Alltoall: 360, Alltoallv: 24 + 24 + 36, Alltoallw: 17 + 17 + 36 },
  ...{ Neighbor_allgather: 72, Neighbor_allgatherv: 48, Neighbor_alltoall: 120 },
  ...{ Neighbor_alltoallv: 12, Neighbor_alltoallw: 24 },
};

beforeAll(() => Promise.all([OPEN_MPI, MPICH, OPEN_MPI_5].map(shimOf)), BUILD_MS);

// Three of MPICH's ranks, which never yield, are slow on two cores.
describe.each(withRepeats<any>([OPEN_MPI], [MPICH]))("$name", (mpi) => {
  test("every collective has its calls, bytes, communicator and reason", async () => {
    const { json, stdout, stderr } = await run(mpi, 3, ["collectives"]);
    const forms = Object.entries(COLLECTIVES).flatMap(([call, bytes]) =>
      [call, `I${call.toLowerCase()}`].map((form) => [form, [3, bytes]]),
    );
    expect(totals(json)).toEqual({ ...Object.fromEntries(forms), Wait: [66, 0], Cart_create: [3, 0] });
    expect(rowOf(json, "Ineighbor_alltoall").communicator).toEqual({ name: "ring", origin: "Cart_create", size: 3 });
    expect(rowOf(json, "Iallreduce")).toMatchObject({ sizeFrom: 16, reason: expect.stringContaining("MIN_BYTES") });
    expect(rowOf(json, "Barrier").reason).toBe("the shim does not offload this call");
    expect(stdout).toBe("done\n");
    expect(stderr).toMatch(/^offramp: profile of .*on 3 ranks.*Why calls stay with MPI/s);
  });

  test("point-to-point calls and intercommunicators are counted, and all time inside MPI is in exactly one row", async () => {
    const { json } = await run(mpi, 3, ["transfers", "sides"]);
    expect(totals(json)).toMatchObject({
      ...{ Sendrecv: [3, 12_000], Sendrecv_replace: [3, 132], Send: [3, 0], Ssend: [3, 0] },
      ...{ Isend: [150, 600], Irecv: [150, 600], Iprobe: [300_000, 0], Send_init: [3, 0] },
      ...{ Issend: [3, 96], Mprobe: [3, 0], Mrecv: [3, 96], Gather: [3, 20 + 0 + 20], Alltoallv: [3, 12 + 12 + 24] },
      ...{ "Start of Send_init": [12, 1200], "Start of Recv_init": [12, 1440] },
      ...(mpi === MPICH && { Reduce_scatter: [3, 72], "Start of Allreduce_init": [6, 216] }),
    });
    // Less at most one run of untimed polls.
    expect(json.inMpi.seconds - total(json.rows, "seconds")).toBeLessThan(1e-3);
    expect(json.inMpi.seconds - total(json.rows, "seconds")).toBeGreaterThan(-1e-9);
  });

  test("from Fortran", async () => {
    const program = await compile(mpi.mpifort, "fortran", ["../../cli/profile/calls.f90"]);
    const { json } = await succeeds(profile(folder, mpi, [...mpirun(mpi, 2), program]));
    expect(totals(json)).toEqual({ Isend: [10, 40e3], Irecv: [10, 40e3], Iallreduce: [10, 4e6], Waitall: [10, 0] });
    expect(rowOf(json, "Waitall").seconds).toBe(0);
  });

  test("from several threads", async () => {
    const trace = join(folder, "threads.json");
    const { json } = await run(mpi, 1, ["threads"], ["--trace", trace]);
    expect(totals(json)).toEqual({ Isend: [8000, 32_000], Irecv: [8000, 32_000], Waitall: [8000, 0] });
    expect(json.inMpi.share).toBeLessThanOrEqual(1);
    const { traceEvents } = JSON.parse(readFileSync(trace, "utf8"));
    const count = (phase: string) => traceEvents.filter(({ ph }: any) => ph === phase).length;
    expect(["X", "b", "e"].map(count)).toEqual([24_000, 16_000, 16_000]);
  });
});

test("compute hides one request at a time, and waiting for a late rank is no gain", async () => {
  const { json } = await run(OPEN_MPI, 2, ["overlap"], ["--dpu-latency", 0, "--dpu-rate", 1000]);
  const [receives, alltoall, allreduce] = ["Irecv", "Ialltoall", "Allreduce"].map((call) => rowOf(json, call));
  // Rows have means over the two ranks.
  expect(receives.computeSeconds).toBeGreaterThan((10 * 0.02) / 2);
  expect(receives.seconds).toBeGreaterThan(0.2 / 2);
  expect(json.hideable.seconds).toBeGreaterThan(0.02 / 2);
  expect(json.hideable.seconds).toBeLessThan(receives.computeSeconds / 5);
  expect(alltoall).toMatchObject({ offloaded: true, reason: null });
  expect(alltoall.computeSeconds).toBeGreaterThan(0.05);
  expect(allreduce.seconds - allreduce.gainSeconds).toBeGreaterThan(0.1);
  expect(json.gain.seconds).toBeCloseTo(alltoall.gainSeconds + allreduce.gainSeconds, 9);
  expect(rowOf(json, "Iallreduce")).toMatchObject({ offloaded: false, reason: expect.stringContaining("FLOATS=1") });
  expect(json.gainWithFloats.seconds).toBeGreaterThan(json.gain.seconds);

  const slow = await run(OPEN_MPI, 2, ["overlap"], ["--dpu-rate", 0.001]);
  expect(rowOf(slow.json, "Ialltoall")).toMatchObject({ offloaded: false, reason: expect.stringMatching(/^no gain/) });
  expect(slow.json).toMatchObject({ gain: { seconds: 0 }, model: { ranksPerDpu: 2 } });
  // 4 MiB for each of two ranks, at 1 MB/s.
  expect(slow.json.gainWithFloats.seconds).toBeLessThan(-7);
});

test("past its limits, it still counts every call", async () => {
  const { json } = await run(OPEN_MPI, 1, ["limits"]);
  expect(totals(json)).toMatchObject({ Bcast: [20_000, 2000 * 1023], Isend: [270_000, 0], Wait: [270_000, 0] });
  expect(json.rows.length).toBeLessThan(8300);
  expect(json.rows.some((row: any) => row.communicator?.name === "(others)")).toBe(true);
  expect(json.notes).toEqual([expect.stringMatching(`^${270_000 - 2 ** 18} requests were not followed`)]);
});

test("names stay text", async () => {
  const trace = join(folder, "names.json");
  const { json, stderr } = await run(OPEN_MPI, 1, ["names", "\u001b]0;x\u0007"], ["--trace", trace]);
  expect(rowOf(json, "Barrier").communicator.name).toBe(HOSTILE);
  expect(stderr.replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
  expect(stderr).toContain("\\u001b[2J\\u000a");
  const { traceEvents } = JSON.parse(readFileSync(trace, "utf8"));
  expect(traceEvents.at(-1)).toMatchObject({ name: "Barrier", args: { communicator: `${HOSTILE} (1)` } });
});

test.each(withRepeats<any>([OPEN_MPI, MPICH], [OPEN_MPI_5]))(
  "$name: on two nodes, where rank 0 cannot write",
  async (mpi) => {
    const file = join(folder, `${mpi.name}.json`);
    const command = [CLI, "profile", "--mpicc", mpi.mpicc, "--json", file, "--"];
    const profiled = { mpirun: (hosts: string[]) => [...command, ...mpi.mpirun(hosts)] };
    const program = [await programFor(mpi), "names"];
    const elsewhere = ["sh", "-c", 'OMPI_OFFRAMP_PROFILE=$OMPI_OFFRAMP_PROFILE/none exec "$@"', "sh"];
    await succeeds(launch(lab(), profiled, ["-n", 1, ...elsewhere, ...program, ":", "-n", 1, ...program]));
    expect(totals(JSON.parse(readFileSync(file, "utf8")))).toEqual({ Comm_dup: [2, 0], Barrier: [2, 0] });
  },
);

describe("with no profile to give, it says why and returns the command's status", () => {
  test("a rank was not asked", async () => {
    const program = [await programFor(OPEN_MPI), "names"];
    const other = [":", "-n", 1, "env", "-u", "OMPI_OFFRAMP_PROFILE", ...program];
    const { stderr } = await succeeds(profile(folder, OPEN_MPI, [...mpirun(OPEN_MPI, 1), ...program, ...other]));
    expect(stderr).toContain("not profiling, as rank 1 lacks OMPI_OFFRAMP_PROFILE");
  });

  test("a rank is killed", async () => {
    const { status, stderr } = await profile(folder, MPICH, [await programFor(MPICH), "killed"]);
    expect([status, stderr]).toEqual([137, expect.stringContaining("ended before MPI_Finalize")]);
  });

  test("there is no MPI, and an argument is not UTF-8", async () => {
    const script = `"$0" profile --mpicc mpicc.mpich sh -c 'printf %s "$@" | od -An -tx1; exit 3' sh $'\\xff$' '$1'`;
    const { status, stdout, stderr } = await execute(["bash", "-c", script, CLI]);
    expect([status, stdout, stderr]).toEqual([3, " ff 24 24 31\n", expect.stringContaining("no MPI job was profiled")]);
    expect(await profile(folder, MPICH, ["no-such-program"])).toMatchObject({ status: 127 });
  });

  test("a signal ends the command", async () => {
    const script = 'trap "exit 9" TERM; echo ready; for i in $(seq 600); do sleep 0.1; done';
    const child = spawn(CLI, ["profile", "--mpicc", MPICH.mpicc, "sh", "-c", script]);
    await once(child.stdout, "data");
    child.kill("SIGTERM");
    expect(await once(child, "exit")).toEqual([9, null]);
  });
});

test("a signal during the report leaves no records behind", async () => {
  // Nobody reads the pipe, so the report cannot end.
  const pipe = join(folder, "unread.json");
  await succeeds(execute(["mkfifo", pipe]));
  const command = ["sh", "-c", 'echo "$OMPI_OFFRAMP_PROFILE"; exec "$@"', "sh", await programFor(MPICH), "names"];
  const [program, ...args] = [...ISOLATED, CLI, "profile", "--mpicc", MPICH.mpicc, "--json", pipe, ...command];
  const child = spawn(program, args, { timeout: 100_000 });
  let report = "";
  child.stderr.on("data", (text) => (report += text));
  const [setting] = await once(child.stdout, "data");
  await expect.poll(() => report).toContain("Barrier");
  const records = /\/.*/.exec(setting)![0];
  expect(existsSync(records)).toBe(true);
  child.kill("SIGTERM");
  expect([await once(child, "exit"), existsSync(records)]).toEqual([[null, "SIGTERM"], false]);
});

test("the shim's report counts point-to-point calls", async () => {
  const env = ["env", `LD_PRELOAD=${await shimOf(OPEN_MPI)}`, "OFFRAMP_MPI_REPORT=1", "OFFRAMP_MPI_OFFLOAD=never"];
  const command = [...ISOLATED, ...env, ...mpirun(OPEN_MPI, 3), await programFor(OPEN_MPI), "transfers"];
  const { stderr } = await succeeds(execute(command));
  expect(stderr).toContain("offramp:   4000 bytes went by Sendrecv, in 1 call\n");
  expect(stderr).toContain("offramp:   up to 200 bytes went by Irecv, in 50 calls\n");
  expect(stderr).toContain("offramp:   400 bytes went by Send_init, in 4 starts\n");
  expect(stderr).not.toMatch(/by (Bsend|Send),/);
});
