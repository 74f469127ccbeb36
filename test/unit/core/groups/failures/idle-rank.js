// A rank that makes a call, does nothing until the file that it is given exists, and makes another.
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../../../../dist/clients/typescript/index.js";

const client = await connect();
const group = await client.joinGroup();
async function report(term) {
  const data = new Int32Array(100_000).fill(term * (group.rank + 1));
  await group.allreduce(data);
  console.log(`${[...new Set(data)]} ${group.whyNotDirect ?? "direct"}`);
}
await report(1);
while (!existsSync(process.argv[2])) await sleep(100);
await report(10);
await client.close();
