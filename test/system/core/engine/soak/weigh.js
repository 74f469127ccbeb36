// Loaded into an agent. On SIGUSR2 it collects all garbage, and logs what it still holds.
import { readFileSync, readdirSync } from "node:fs";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");

/** These hold compiled code, which grows as V8 warms up. */
const CODE_SPACES = /code|trusted/;

process.on("SIGUSR2", () => {
  // The second collection frees what the first one's finalizers let go.
  for (let pass = 0; pass < 2; pass++) collect();
  const { external, rss } = process.memoryUsage();
  const spaces = getHeapSpaceStatistics().filter(({ space_name }) => !CODE_SPACES.test(space_name));
  const weight = {
    descriptors: readdirSync("/proc/self/fd").length,
    segments: readFileSync("/proc/self/maps", "utf8").split("/memfd:").length - 1,
    live: spaces.reduce((sum, { space_used_size }) => sum + space_used_size, external),
    rss,
  };
  console.log(JSON.stringify({ weight }));
});
