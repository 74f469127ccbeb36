// Sums the ranks of a job:  offramp run -n 2 node sum.js : -n 1 --on dpu node sum.js
import { connect } from "offramp";

const client = await connect();
const group = await client.joinGroup();
const total = Int32Array.of(group.rank);
await group.allreduce(total);
console.log(`rank ${group.rank} on ${process.env.OFFRAMP_MACHINE}: ${total[0]}`);
await client.close();
