// Transfers that move as several copies. The budget here has room for just one of those at a time.
import { expect, test } from "vitest";
import { MAX_COPY_BYTES } from "../../../../../core/engine/transfers.js";
import { failureOf, joinAll, useLab } from "../../../../support/cluster.js";
import { noise, reachEngine, stopDpu } from "./support.js";

const lab = useLab({ config: { tuning: { staging_bytes: "16 MiB", chunk_bytes: "1 MiB", workers: 1 } } });
const LENGTH = 2 * MAX_COPY_BYTES + 12_345;
const THERE = { rank: 1, segment: 0 };

async function pair(length: number) {
  const ranks = await joinAll(lab(), 2);
  const arrays = await Promise.all(ranks.map(({ client }) => client.allocate(Uint8Array, length)));
  await Promise.all(ranks.map(({ group, rank }) => group.createSegment(0, { array: arrays[rank] })));
  return { groups: ranks.map(({ group }) => group), here: arrays[0], there: arrays[1] };
}

test("a write, a read and a send put every byte in its place", async () => {
  const { groups, here, there } = await pair(LENGTH);
  const [bytes, queue] = [noise(LENGTH, 1), groups[0].queue(0)];
  here.set(bytes);
  queue.write(here, THERE);
  await queue.wait();
  expect(bytes.equals(there)).toBe(true);
  queue.read(here.fill(0), THERE);
  await queue.wait();
  expect(bytes.equals(here)).toBe(true);
  await Promise.all([groups[0].send(here, { to: 1 }), groups[1].receive(there.fill(0))]);
  expect(bytes.equals(there)).toBe(true);
});

test("a read whose last bytes are out of range changes nothing", async () => {
  const { groups, here, there } = await pair(LENGTH);
  const queue = groups[0].queue(0);
  there.fill(1);
  queue.read(here, { ...THERE, offset: 1 });
  expect(await failureOf(queue.wait())).toMatchObject({ code: "INVALID_ARGUMENT" });
  expect(here.includes(1)).toBe(false);
});

test("long writes that hold all the staging do not block a later short write", async () => {
  const { groups, here } = await pair(6 * MAX_COPY_BYTES);
  const finished: number[] = [];
  const write = async (bytes: Uint8Array, number: number) => {
    const queue = groups[0].queue(number);
    queue.write(bytes, THERE);
    await queue.wait();
    finished.push(number);
  };
  // All three are posted before any byte moves.
  const resume = await stopDpu(lab(), 1);
  const writes = [here, here, here.subarray(0, 2 ** 16)].map(write);
  await reachEngine(groups[0]);
  resume();
  await Promise.all(writes);
  expect(finished[0]).toBe(2);
});
