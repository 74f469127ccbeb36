import { connect } from "offramp";

const client = await connect();
const group = await client.joinGroup({ name: "train" });
const grads = await client.allocate(Float32Array, 4_000_000);
grads.fill(group.rank + 1);
const done = group.allreduce(grads, { op: "sum", timeoutMs: 30_000 });
const { executedOn } = await done;
const sum = grads.every((value) => value === grads[0]) ? grads[0] : "uneven";
await client.free(grads);
await client.close();
console.log(`${executedOn} ${sum} ${grads.length}`);
