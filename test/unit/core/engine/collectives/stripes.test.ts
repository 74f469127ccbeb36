// Calls that the data plane's threads share. Chunks are small here, so that modest buffers reach every stripe.
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import type { LabAgent } from "../../../../../cli/lab/agent.js";
import { linksOr, crash, eventually, expectAll, expectWorking, groupsOf } from "../../groups/failures/support.js";
import { failureOf, joinAll, range, useLab, type Rank } from "../../../../support/cluster.js";

const WORKERS = { dpu0: 3, dpu1: 4, dpu2: 1, host0: 2 };
const config = (name: string) => ({ tuning: { chunk_bytes: 1024, workers: WORKERS[name] ?? 1 } });
const COUNT = 30_011;

const threadsOf = ({ pid }: LabAgent) => readdirSync(`/proc/${pid}/task`).length;
const bytesOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView) => Buffer.from(buffer, byteOffset, byteLength);

/** Every rank's result of each collective, on floats whose sum depends on the order of the reductions. */
function everyCollective(ranks: Rank[]) {
  const each = async ({ client, group, rank }: Rank) => {
    const floats = async (count: number) => {
      const array = await client.allocate(Float32Array, count);
      for (let at = 0; at < count; at++) array[at] = Math.sin(at + rank) * 10 ** ((at + rank) % 7);
      return array;
    };
    const results: Record<string, string> = {};
    const record = async (name: string, count: number, call: (array: Float32Array) => Promise<unknown>) => {
      const array = await floats(count);
      await call(array);
      results[name] = bytesOf(array).toString("latin1");
    };
    for (const algorithm of ["direct", "ring", "rank-order", "recursive-doubling"]) {
      await record(algorithm, COUNT, (array) => group.allreduce(array, { algorithm }));
    }
    for (const name of ["scan", "broadcast"] as const) await record(name, COUNT, (array) => group[name](array));
    for (const name of ["alltoall", "allgather"] as const) {
      await record(name, group.size * COUNT, (array) => group[name](array));
    }
    const gather = (array: Float32Array) => group.gather(rank === 0 ? array : array.subarray(0, COUNT));
    await record("gather", group.size * COUNT, gather);
    // Rank 1's buffers are small enough to travel in frames, and its block lies in another thread's stripe.
    const counts = range(group.size).map((owner) => (owner === 1 ? 5000 : COUNT));
    const into = new Float32Array(counts[rank]);
    await group.reduceScatter(await floats(counts.reduce((a, b) => a + b)), { counts, into });
    return { ...results, reduceScatter: bytesOf(into).toString("latin1") };
  };
  return Promise.all(ranks.map(each));
}

/** Starts a call of some seconds, and resolves once stripe 1 has stored its first element. */
async function midStripe(ranks: Rank[]) {
  const buffers = await Promise.all(ranks.map(({ client }) => client.allocate(Int32Array, 2 ** 24)));
  const turn = (2 * 1024) / 4;
  for (const buffer of buffers) buffer[turn] = 1;
  const failures = ranks.map(({ group }, index) => failureOf(group.allreduce(buffers[index])));
  await eventually(() => expect(buffers[0][turn]).toBe(ranks.length), 2);
  return { buffers, failures };
}

describe.each(linksOr("tcp"))("over the %s link", (link) => {
  const lab = useLab({ nodes: 3, link, config });
  const on = (...nodes: number[]) =>
    joinAll(
      lab(),
      nodes.map((node) => lab().nodes[node].host.socket),
    );

  test("threads start with the first large call, as many as the engine with the fewest has", async () => {
    const dpus = lab().nodes.map(({ dpu }) => dpu!);
    const [ranks, mixed] = [await on(0, 1), await on(1, 2)];
    const before = dpus.map(threadsOf);
    await Promise.all(ranks.map(({ group }) => group.allreduce(new Int32Array(100))));
    await expectWorking(groupsOf(mixed));
    expect(dpus.map(threadsOf)).toEqual(before);
    await expectWorking(groupsOf(ranks));
    expect(dpus.map((dpu, node) => threadsOf(dpu) - before[node])).toEqual([2, 2, 0]);
  });

  test("three stripes give the bits of one", async () => {
    const [striped, plain] = [await everyCollective(await on(0, 1, 0)), await everyCollective(await on(0, 2, 0))];
    const differing = plain.flatMap((results, rank) =>
      Object.keys(results).filter((name) => striped[rank][name] !== results[name]),
    );
    expect(differing).toEqual([]);
  });

  test("an engine's threads reach the segments of its own agent", async () => {
    const { host } = lab().nodes[0];
    const ranks = await joinAll(lab(), [host.socket, host.socket], { placement: "host" });
    const before = threadsOf(host);
    await expectWorking(groupsOf(ranks));
    expect(threadsOf(host)).toBe(before + 1);
  });

  test("once an abort is reported, no stripe writes; the ranks shrink and go on", async () => {
    const ranks = await on(0, 0, 1);
    const { buffers, failures } = await midStripe(ranks);
    ranks[2].group.abort();
    await Promise.all(failures.map((failure, rank) => failure.then(() => buffers[rank].fill(-1))));
    await expectWorking(await Promise.all(ranks.map(({ group }) => group.shrink())));
    await sleep(50);
    const untouched = Buffer.alloc(buffers[0].byteLength, 0xff);
    expect(buffers.map((buffer) => bytesOf(buffer).equals(untouched))).toEqual([true, true, true]);
  });

  test("a DPU killed in mid-stripe is PEER_LOST, and its replacement is striped again", async () => {
    const { failures } = await midStripe(await on(0, 1));
    await crash(lab().nodes[1].dpu!);
    await expectAll(failures, { code: "PEER_LOST", ranks: [1] });
    await eventually(
      async () =>
        expectWorking(
          groupsOf(
            await lab()
              .paired()
              .then(() => on(0, 1)),
          ),
        ),
      200,
    );
  });
});
