// One rank, which is told nothing: the launcher's variables must say it all.
import { connect } from "../../../../dist/clients/typescript/index.js";

const client = await connect();
const group = await client.joinGroup();
const data = (await client.allocate(Float32Array, 1_000_000)).fill(group.rank + 1);
const { executedOn } = await group.allreduce(data);
const nodes = group.members.map(({ node }) => node).join();
console.log(`${group.rank} of ${nodes}: ${[...new Set(data)]} on ${executedOn}`);
await client.close();
