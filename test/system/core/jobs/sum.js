// The other rank of sum.c.
import { connect } from "../../../../dist/clients/typescript/index.js";

const client = await connect();
const value = Int32Array.of(Number(process.argv[2]));
await (await client.joinGroup()).allreduce(value);
console.log(`${process.argv[2]}: ${value[0]}`);
await client.close();
