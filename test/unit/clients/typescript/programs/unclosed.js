import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "offramp";

const client = await connect();
const group = await client.joinGroup();
await group.plan("allreduce", await client.allocate(Int32Array, 8));
// Meanwhile, only its pending call keeps rank 0 running.
if (group.rank === 1) await sleep(200);
const data = new Int32Array(100_000).fill(1);
group.allreduce(data).then(() => console.log([...new Set(data)].join()));
