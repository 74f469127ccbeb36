// Loaded into an agent. On SIGUSR2 it logs how many objects of each kind outlive a full collection.
import { queryObjects } from "node:v8";

const KINDS = {
  EngineGroup: "engine/engine-group",
  RankCall: "engine/rank-call",
  Membership: "groups/membership",
  Region: "memory/region",
  Session: "sessions/session",
};

process.on("SIGUSR2", async () => {
  const census = {};
  for (const [kind, path] of Object.entries(KINDS)) {
    const module = await import(`../../dist/core/${path}.js`);
    census[kind] = queryObjects(module[kind], { format: "count" });
  }
  console.log(JSON.stringify({ census }));
});
