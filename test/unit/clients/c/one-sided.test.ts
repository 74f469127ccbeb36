// The C library's one-sided calls and pool; one-sided.c has the scenarios.
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../../../../clients/typescript/index.js";
import { laneRoute } from "../../../../clients/typescript/local/lane-route.js";
import { Session } from "../../../../clients/typescript/session.js";
import { PoolCall } from "../../../../common/api.js";
import { offramp, useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { runRanks, startRanks } from "../../../support/ranks.js";
import { compile } from "./build.js";

const lab = useLab({ nodes: 2 });
const folder = useFolder();
let program: string;
beforeAll(async () => void (program = await compile(folder, "test/unit/clients/c/one-sided.c")));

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

test("a put on a session changes nothing unless it is whole, and ends with the session", async () => {
  const client = await connect({ socket: lab().nodes[0].host.socket });
  onTestFinished(() => client.close());
  await client.pool.put("kept", Buffer.from("hello"));
  const session = new Session(laneRoute(lab().nodes[0].host.socket));
  const ask = (op: object, copy = 1) => {
    const pool = PoolCall.fromPartial({ copy, op: { $case: Object.keys(op)[0], ...op } as any });
    return session.ask({ $case: "pool", pool }).catch(({ code }) => code);
  };
  const begin = { key: { name: "kept" }, putLength: 8 };
  await session.ask({ $case: "allocate", allocate: { segment: 1, length: 16 } });
  expect(await ask({ remove: { name: "kept", user: "ann" } })).toBe("INVALID_ARGUMENT");
  await ask({ begin });
  expect(await ask({ begin })).toBe("INVALID_ARGUMENT");
  expect(await ask({ move: { memory: 1, length: 9 } })).toBe("INVALID_ARGUMENT");
  await ask({ move: { memory: 1, length: 7 } });
  expect(await ask({ commit: true })).toBe("INVALID_ARGUMENT");
  expect(await ask({ commit: true })).toBe("FAILED_PRECONDITION");

  const connections = async () => (await client.pool.list()).pools[0].connections;
  await ask({ begin });
  await ask({ move: { memory: 1, length: 8 } });
  expect(await connections()).toBe(1);
  session.close(new Error("the test is over") as any);
  await expect.poll(connections).toBe(0);
  expect(Buffer.from(await client.pool.get("kept")).toString()).toBe("hello");
});

// These two come last, as they leave the lab broken.
test("with its DPU frozen, all of a rank's one-sided memory is fenced before a wait fails", async () => {
  const { host, dpu } = lab().nodes[1];
  await runRanks(lab(), 1, [program, "dpu_frozen"], { OFFRAMP_SOCKET: host.socket, DPU_PID: `${dpu!.pid}` });
});

test("with the agent gone, a segment's memory is fenced and keeps its contents", async () => {
  await runRanks(lab(), 1, [program, "agent_lost"], { HOST_PID: `${lab().nodes[0].host.pid}` });
});
