// The C library's one-sided calls and pool; one-sided.c has the scenarios.
import { beforeAll, describe, expect, test } from "vitest";
import { offramp, useFolder } from "../../support/cli.js";
import { useLab } from "../../support/cluster.js";
import { runRanks, startRanks } from "../../support/ranks.js";
import { compile } from "./build.js";

const lab = useLab({ nodes: 2 });
const folder = useFolder();
let program: string;
beforeAll(async () => void (program = await compile(folder, "test/clients/c/one-sided.c")));

describe.each([
  ["direct", {}],
  ["through the agent", { OFFRAMP_DIRECT: "0" }],
])("%s", (_, env) => {
  test.each([
    ["model", "random lists of writes and reads, on every kind of segment, match plain arrays"],
    ["atomics", "threads of all ranks draw each ticket once, and one swap wins"],
    ["timeouts", "a repeat after a timeout takes effect once, and a full queue posts nothing"],
    ["mistakes", "bad arguments change nothing, and memory in use is not freed"],
    ["forking", "a forked child can neither use nor harm its parent's segments"],
  ])("%s: %s", async (scenario) => {
    await runRanks(lab(), 3, [program, scenario], env);
  });

  test("a killed rank fails the waits and shows as lost, and the survivors go on with their memory", async () => {
    const ends = await Promise.all(startRanks(lab(), 3, [program, "killed"], env).map(({ ended }) => ended));
    expect(ends).toMatchObject([0, 0, "SIGKILL"].map((status) => ({ status, stderr: "" })));
  });
});

test("the pool keeps what was put, and the command gets the same bytes", async () => {
  await runRanks(lab(), 1, [program, "pool"]);
  const env = { OFFRAMP_SOCKET: lab().nodes[0].host.socket };
  expect(offramp(["segments", "get", "from C", "-"], { env }).stdout).toBe("hello");
});

// Last, as the lab does not recover.
test("with the agent gone, a segment's memory is withdrawn and keeps its contents", async () => {
  await runRanks(lab(), 1, [program, "agent_lost"], { HOST_PID: `${lab().nodes[0].host.pid}` });
});
