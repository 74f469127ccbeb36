// The Python package on Debian's Python and NumPy. Its scenarios assert for themselves.
import { beforeAll, test } from "vitest";
import { buildLibrary } from "../../../../clients/c/library.js";
import { packagePath } from "../../../../common/versions.js";
import { useLab } from "../../../support/cluster.js";
import { runRanks } from "../../../support/ranks.js";

const lab = useLab({ nodes: 2, config: { limits: { memory_bytes: "32M" } } });
let env: NodeJS.ProcessEnv;
beforeAll(async () => {
  env = { PYTHONPATH: packagePath("clients/python"), OFFRAMP_LIBRARY: (await buildLibrary()).path };
});

const ARRAYS = ["/usr/bin/python3", packagePath("test/system/clients/python/arrays.py")];

test.each([
  ["collectives", "every collective agrees with NumPy, in any memory, in place or not, even or not, and repeated"],
  ["types messages", "bf16, booleans and records travel, and ranks send, receive and split"],
  ["refusals", "a call that one rank refuses fails on all, and the group goes on"],
  ["own_memory awkward_memory forks", "arrays are not copied, may be read-only or unaligned, and stay private"],
  ["lifetimes", "an abandoned call keeps its array until it has ended, and no longer"],
  ["waits interrupts", "a wait lets other threads run, and Ctrl-C, wherever it comes, ends it but not its call"],
  ["one_sided segment_failures pool", "one-sided calls and the pool agree with NumPy, and survive Ctrl-C"],
  ["ending", "a lost rank is named, and the rest shrink, abort and close"],
])("%s: %s", async (scenarios) => {
  await runRanks(lab(), 3, [...ARRAYS, ...scenarios.split(" ")], env);
});

test("a rank that is not direct says why, reuses its staging as sizes grow, and keeps arrays private", async () => {
  await runRanks(lab(), 2, [...ARRAYS, "growing", "awkward_memory", "forks", "segment_failures"], {
    ...env,
    OFFRAMP_DIRECT: "0",
  });
});
