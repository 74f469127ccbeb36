// The Python package on Debian's Python and NumPy. Its scenarios assert for themselves.
import { beforeAll, test } from "vitest";
import { buildLibrary } from "../../clients/c/library.js";
import { packagePath } from "../../proto/versions.js";
import { useLab } from "../support/cluster.js";
import { runRanks } from "../support/ranks.js";

const lab = useLab({ nodes: 2 });
let env: NodeJS.ProcessEnv;
beforeAll(async () => {
  env = { PYTHONPATH: packagePath("clients/python"), OFFRAMP_LIBRARY: (await buildLibrary()).path };
});

test.each([
  ["collectives", "every collective agrees with NumPy, in any memory, in place or not, even or not, and repeated"],
  ["types", "bf16, booleans and records travel"],
  ["messages", "ranks send, receive and split"],
  ["refusals", "a call that one rank refuses fails on all, and the group goes on"],
  ["lifetimes", "memory is freed with its last view, but not under a call"],
  ["waits", "a wait lets other threads run, and Ctrl-C ends it but not its call"],
  ["interrupts", "wherever Ctrl-C comes in a wait, the call can be waited for again"],
  ["ending", "a lost rank is named, and the rest shrink, abort and close"],
])("%s: %s", async (scenario) => {
  await runRanks(lab(), 3, ["/usr/bin/python3", packagePath("test/system/python/arrays.py"), scenario], env);
});
