// The other half of `spawnRank`.
import { connect } from "../../dist/clients/typescript/index.js";

const { socket, join } = JSON.parse(process.argv[2]);
const AsyncFunction = (async () => {}).constructor;
const state = {};
const joined = connect({ socket }).then(async (client) => [client, await client.joinGroup(join)]);
// Reported by the first `run`.
joined.catch(() => {});

process.on("disconnect", () => process.exit());
process.on("message", async ({ id, body }) => {
  try {
    process.send({ id, value: await new AsyncFunction("client", "group", "state", body)(...(await joined), state) });
  } catch ({ code = "INTERNAL", message, ranks }) {
    process.send({ id, error: { code, message, ranks } });
  }
});
