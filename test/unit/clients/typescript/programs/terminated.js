// Rank 1 is a worker, which is terminated while the DPU writes to its ordinary array.
import { once } from "node:events";
import { Worker, isMainThread, parentPort, workerData } from "node:worker_threads";
import { connect } from "offramp";

const BYTES = 64 * 2 ** 20;
const name = workerData ?? `terminated-${process.pid}`;
const client = await connect();

if (isMainThread) {
  const env = { ...process.env, RANK: "1", WORLD_SIZE: "2" };
  const worker = new Worker(new URL(import.meta.url), { workerData: name, env });
  const writing = once(worker, "message");
  const group = await client.joinGroup({ name, rank: 0, size: 2 });
  const data = new Uint8Array(BYTES).fill(1);
  const lost = (async () => {
    for (;;) await group.broadcast(data);
  })().catch((error) => error);
  await writing;
  await worker.terminate();
  // One of these is likely to get the worker's addresses.
  const heirs = Array.from({ length: 4 }, () => Buffer.alloc(BYTES));
  const { code, ranks } = await lost;
  console.log(`${code} ${ranks}, ${heirs.some((heir) => heir.includes(1)) ? "overwritten" : "untouched"}`);
} else {
  const group = await client.joinGroup({ name });
  const data = new Uint8Array(BYTES);
  void group.broadcast(data);
  while (Atomics.load(data, 0) === 0);
  parentPort.postMessage("writing");
}
