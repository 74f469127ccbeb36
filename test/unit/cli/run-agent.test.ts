// An agent's process as a service manager sees it: signals, and exit statuses.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { getStatus } from "../../../cli/agent-status.js";
import { CLI } from "../../../cli/lab/agent.js";
import { clientOf, failureOf, joinAll, useLab } from "../../support/cluster.js";

const PATIENCE = { timeout: 30_000 };
const lab = useLab({ nodes: 1 });

/** Replaces the lab's host agent with one that has no supervisor, and gives it a group. */
async function busyAgent(drainSeconds: number) {
  const { host } = lab().nodes[0];
  await host.stop();
  const flags = ["--config", host.config, "--set", `drain_timeout_seconds=${drainSeconds}`];
  const agent = spawn(process.execPath, [CLI, "agent", ...flags]);
  const exited = once(agent, "close");
  onTestFinished(async () => void (agent.kill("SIGKILL"), await exited));
  let log = "";
  agent.stderr.on("data", (text) => (log += text));
  await expect.poll(() => log, PATIENCE).toContain('"serving"');
  const ranks = await joinAll(lab(), 2, { placement: "host" });
  agent.kill("SIGTERM");
  await expect.poll(() => log, PATIENCE).toContain('"draining"');
  const lastWords = () =>
    log
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line))
      .findLast(({ msg }) => msg === "stopping");
  return { agent, exited, ranks, lastWords, socket: host.socket };
}

test("a supervised agent stops at once, busy or not", async () => {
  const { host } = lab().nodes[0];
  await joinAll(lab(), 2);
  await host.stop();
  expect(host.logTail()).toContain('"cause":"SIGTERM","msg":"stopping"');
  expect(host.logTail()).not.toContain("draining");
});

test("SIGTERM refuses new groups, serves the old, and exits when they end", async () => {
  const { exited, ranks, lastWords, socket } = await busyAgent(600);
  expect((await getStatus(socket)).agent!.load).toMatchObject({ draining: true, groups: 1 });
  const late = (await clientOf({ socket })).joinGroup({ name: "late", rank: 0, size: 1, placement: "host" });
  expect((await failureOf(late)).message).toContain("draining");
  const data = [Int32Array.of(1), Int32Array.of(2)];
  await Promise.all(ranks.map(({ group, rank }) => group.allreduce(data[rank], { op: "sum" })));
  expect(data).toEqual([Int32Array.of(3), Int32Array.of(3)]);
  await Promise.all(ranks.map(({ client }) => client.close()));
  expect(await exited).toEqual([0, null]);
  expect(lastWords()).toMatchObject({ level: "info", cause: "drained" });
});

test("the drain ends at its deadline", async () => {
  const { exited, lastWords } = await busyAgent(1);
  expect(await exited).toEqual([0, null]);
  expect(lastWords()).toMatchObject({ level: "warn", cause: "drain_timeout_seconds has passed", groups: 1 });
});

test("a second signal ends it at once", async () => {
  const { agent, exited, lastWords } = await busyAgent(600);
  agent.kill("SIGINT");
  expect(await exited).toEqual([0, null]);
  expect(lastWords()).toMatchObject({ level: "warn", cause: "SIGINT", groups: 1 });
});

test("bad settings have an exit status of their own", () => {
  const flags = ["--config", lab().nodes[0].host.config, "--set", "network.port=0"];
  const { status, stderr } = spawnSync(process.execPath, [CLI, "agent", ...flags], { encoding: "utf8", ...PATIENCE });
  expect([status, stderr]).toEqual([78, expect.stringContaining("network.port")]);
});
