// Rank 0 blocks its thread right after starting a call, until rank 1 has the result.
import { existsSync, writeFileSync } from "node:fs";
import { connect } from "offramp";

const [memory, count, finished] = process.argv.slice(2);
const client = await connect();
const group = await client.joinGroup();
const data = memory === "allocated" ? await client.allocate(Int32Array, Number(count)) : new Int32Array(Number(count));
const done = group.allreduce(data.fill(group.rank + 1));

const blockUntil = (condition) => {
  while (!condition()) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
};
if (group.rank === 0) blockUntil(() => existsSync(finished));
// A large array gets its result without this thread's help, too.
if (group.rank === 0 && data.byteLength > 32 * 1024) blockUntil(() => data.every((value) => value === 3));
await done;
writeFileSync(finished, "");
console.log([...new Set(data)].join());
await client.close();
