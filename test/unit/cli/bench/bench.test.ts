import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { OPERATIONS } from "../../../../cli/bench/operations.js";
import { inputPattern, resultPattern } from "../../../../cli/bench/patterns.js";
import { parseSizes } from "../../../../cli/bench/sizes.js";
import { createWorkload } from "../../../../cli/bench/workload.js";
import { CLI } from "../../../../cli/lab/agent.js";
import { startLab } from "../../../../cli/lab/lab.js";
import { REDUCTIONS, bytesOf, serialReduce } from "../../../support/oracle.js";
import { THOROUGH } from "../../../support/thorough.js";

async function bench(args, env) {
  const child = spawn(process.execPath, [CLI, "bench", ...args.split(" ")], { env });
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  return { status, stdout, stderr };
}

test("sizes are lists and ranges, in any letter case", () => {
  expect(parseSizes("8, 1.5k,2MiB,1Gb")).toEqual([8, 1536, 2 ** 21, 2 ** 30]);
  expect(parseSizes("1K-20K")).toEqual([1024, 4096, 16384, 20480]);
  for (const bad of ["", "0", "1,", "-1", "5G", "1e3", "4K-1K", "1-2-3"]) expect(() => parseSizes(bad), bad).toThrow();
});

test("the results that the benchmark expects are the oracle's, for every type and op", () => {
  const head = (pattern) => pattern.subarray(0, 64);
  // With 17 ranks some i8 sums wrap. The wider types can hold them, so the short form leaves those out.
  for (const size of [1, 17]) {
    const ranks = [...Array(size).keys()];
    for (const reduction of REDUCTIONS.filter(({ type }) => THOROUGH || size === 1 || /8|f16/.test(type))) {
      const data = { ...reduction, size };
      const inputs = ranks.map((rank) => head(inputPattern(data, rank)));
      const expected = bytesOf(serialReduce(inputs, reduction));
      expect(bytesOf(head(resultPattern(data, ranks))), JSON.stringify(data)).toEqual(expected);
    }
  }
});

test.each([
  ["one wrong element", (input, into) => (into.set(input), into[9000]++), "element 9000 is"],
  ["a chunk out of place", (input, into) => (into.set(input), into.copyWithin(8192, 4096, 8192)), "element 819"],
  ["no result at all", () => {}, "element 0 is"],
])("the check catches %s", async (_, allreduce, message) => {
  const client = { allocate: async (Type, count) => new Type(count) };
  const group = { rank: 0, size: 1, allreduce: async (input, { into }) => (allreduce(input, into), {}) };
  const workload = await createWorkload(client, group, { operation: "allreduce", type: "f32", op: "sum" }, 65536);
  await expect(workload.check()).rejects.toThrow(message);
});

test("outside a lab and a launcher, it says what to do", async () => {
  const { status, stderr } = await bench("allreduce", { PATH: process.env.PATH });
  expect(status).toBe(1);
  expect(stderr).toContain("offramp lab -- offramp bench allreduce");
});

describe("in a lab", () => {
  let lab;
  beforeAll(async () => {
    lab = await startLab();
    await lab.paired();
  });
  afterAll(() => lab?.stop());

  async function report(args, env = {}) {
    const { status, stdout, stderr } = await bench(`${args} --iterations 3 --warm-up 0 --json`, { ...lab.env, ...env });
    expect([status, stderr]).toEqual([0, ""]);
    return stdout && JSON.parse(stdout);
  }

  // The next test runs the first two too, and the others differ little from a collective that is run.
  const REPEATS = THOROUGH ? [] : ["reduce-scatter", "gather", "scatter", "exscan", "reduce", "allgather"];

  test.each(Object.keys(OPERATIONS).filter((name) => !REPEATS.includes(name)))("%s", async (operation) => {
    const { rows, ...setup } = await report(`${operation} --sizes 64,300K`);
    expect(setup).toMatchObject({ operation, ranks: 2, nodes: 2, executedOn: "dpu", link: "dma", emulated: true });
    expect(rows.map(({ bytes }) => bytes)).toEqual({ barrier: [0], atomics: [8] }[operation] ?? [64, 300 * 1024]);
    for (const row of rows) {
      expect(row.pureSeconds).toBeGreaterThan(0);
      expect(row.hostCpuSecondsPerCall).toBeGreaterThan(0);
      if (operation === "ping-pong") continue;
      expect(row.computeSeconds).toBeGreaterThanOrEqual(row.pureSeconds * 0.999);
      expect(row.overallSeconds).toBeGreaterThan(row.computeSeconds);
    }
  });

  // With four ranks, by the definitions of nccl-tests.
  test.each(
    Object.entries({
      allreduce: 1.5,
      "reduce-scatter": 0.75,
      gather: 0.75,
      "ping-pong": 1,
      ...(THOROUGH && { allgather: 0.75, scatter: 0.75, alltoall: 0.75, exscan: 1 }),
    }),
  )("%s in place, with two ranks a node, has a busbw of %d x algbw", async (operation, factor) => {
    const { ranks, nodes, rows } = await report(
      `${operation} --in-place --ranks-per-node 2 --sizes 100001 --type bf16`,
    );
    expect([ranks, nodes, rows[0].bytes]).toEqual([4, 2, 100_000]);
    expect(rows[0].algbwBytesPerSecond).toBeCloseTo(100_000 / rows[0].pureSeconds);
    expect(rows[0].busbwBytesPerSecond / rows[0].algbwBytesPerSecond).toBeCloseTo(factor);
  });

  test("on the hosts, nothing is emulated", async () => {
    const setup = await report("allreduce --placement host --type i64 --op maxloc --sizes 1");
    expect(setup).toMatchObject({ executedOn: "host", link: null, emulated: false, rows: [{ bytes: 16 }] });
  });

  test("under a launcher it is one rank, and rank 0 prints", async () => {
    const rank = ({ host }, RANK) =>
      report("allreduce --sizes 1K", { RANK, WORLD_SIZE: 2, OFFRAMP_SOCKET: host.socket });
    expect(await Promise.all(lab.nodes.map(rank))).toMatchObject([{ ranks: 2, nodes: 2 }, ""]);
  });

  test("prints a table, labelled as emulated", async () => {
    const { stdout } = await bench("allreduce --sizes 1K --seconds 0.01 --warm-up 0.1", lab.env);
    expect(stdout).toContain("allreduce, f32 sum: 2 ranks on 2 nodes, run on the DPUs, over the dma link (emulated)");
    expect(stdout).toMatch(/size +time +algbw +busbw +overlap +overall +compute +host CPU.*\n.*\n +1 KiB +\d/);
  });

  test.each([
    ["--algorithm nonesuch", /nonesuch/],
    ["--op band", /band/i],
  ])("passes on the agent's refusal of %s", async (flags, message) => {
    const { status, stderr } = await bench(`allreduce --sizes 1K ${flags}`, lab.env);
    expect(status).toBe(2);
    expect(stderr).toMatch(message);
  });
});
