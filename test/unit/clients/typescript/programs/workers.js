// Three ranks in one process. Rank 1's thread ends by itself, and rank 2's is terminated in mid-call.
import { once } from "node:events";
import { Worker, isMainThread, parentPort, workerData } from "node:worker_threads";
import { connect } from "offramp";

const workers = isMainThread ? [1, 2].map((rank) => new Worker(new URL(import.meta.url), { workerData: rank })) : [];
const sums = workers.map(async (worker) => (await once(worker, "message"))[0]);
const rank = workerData ?? 0;
const client = await connect();
const group = await client.joinGroup({ name: `workers-${process.pid}`, rank, size: 3 });
const pair = await group.split(rank === 1 ? undefined : 0);
const data = (await client.allocate(Int32Array, 100_000)).fill(rank + 1);
await group.allreduce(data);
const sum = [...new Set(data)].join();

if (isMainThread) {
  const others = await Promise.all(sums);
  const lost = pair.receive(data).catch((error) => error);
  await workers[1].terminate();
  console.log([sum, ...others, (await lost).code].join(" "));
} else {
  if (rank === 2) void pair.allreduce(data);
  parentPort.postMessage(sum);
}
