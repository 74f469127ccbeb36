// `offramp selftest` while its agents, ranks and caller are killed or frozen.
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { getStatus, listGroups, setDraining } from "../../../../cli/agent-status.js";
import { startLab } from "../../../../cli/lab/lab.js";
import { ranksOf, startSelftest } from "../../../unit/cli/selftest/support.js";

let lab;
beforeAll(async () => {
  lab = await startLab({ dpusPerNode: [1, 1, 2] });
  await lab.paired();
});
afterAll(() => lab?.stop());

const ranks = () => lab.nodes.flatMap(({ host }) => ranksOf(host));
const groups = () => Promise.all(lab.nodes.map(async ({ host }) => (await getStatus(host.socket)).agent.load.groups));

afterEach(async () => {
  await expect.poll(ranks).toEqual([]);
  await expect.poll(groups).toEqual([0, 0, 0]);
  await lab.paired();
});

/** Resolves once its ranks are making calls. */
async function underWay() {
  const run = startSelftest(lab, "--seconds 600");
  const calling = async () =>
    (await listGroups(lab.nodes[1].host.socket)).groups.some(({ error, ranks }) => !error && ranks[0]?.recent.length);
  await expect.poll(async () => ranks().length === 4 && (await calling())).toBe(true);
  return run;
}

test("each DPU gets a rank, and a node by itself gets two", async () => {
  const all = await startSelftest(lab, "--seconds 2").done;
  expect(all.report).toMatchObject({ passed: true, ranks: 4 });
  const alone = await startSelftest(lab, `--seconds 1 --socket ${lab.nodes[0].host.socket}`).done;
  expect(alone.report).toMatchObject({ passed: true, ranks: 2, lab: true });
  expect(alone.stdout).toContain("One node does not test the fabric");
});

const pidOf = { host: ({ host }) => host.pid, dpu: ({ dpu }) => dpu.pid, rank: ({ host }) => ranksOf(host)[0] };

test.each(Object.keys(pidOf).flatMap((victim) => ["SIGKILL", "SIGSTOP"].map((signal) => [victim, signal])))(
  "a %s that gets %s is named, and the report is written",
  async (victim, signal) => {
    const { done } = await underWay();
    const pid = pidOf[victim](lab.nodes[1]);
    process.kill(pid, signal);
    const { status, stderr, report, written } = await done;
    if (signal === "SIGSTOP" && victim !== "rank") process.kill(pid, "SIGCONT");
    expect(status).toBe(1);
    expect(stderr).toMatch(/^offramp: node1: /m);
    expect(report.errors.flatMap(({ nodes }) => nodes)).toContain("node#2");
    expect(written).not.toMatch(/(node|host|dpu)[012]|127\.\d+\.\d+\.\d|offramp-lab/);
  },
);

test("an unpaired node is named before any rank starts", async () => {
  const { dpu, host } = lab.nodes[1];
  await dpu.stop();
  await expect.poll(async () => (await getStatus(host.socket)).pairings[0].reason).toBeTruthy();
  const { stderr, report } = await startSelftest(lab, "--seconds 600").done.finally(() => dpu.start());
  expect(stderr).toContain("offramp: node1: its DPU is not paired");
  expect(report.ranks).toBe(0);
});

test("a drain does not wait for it", async () => {
  const { done } = await underWay();
  await setDraining(lab.nodes[1].host.socket, true);
  const { stderr } = await done.finally(() => setDraining(lab.nodes[1].host.socket, false));
  expect(stderr).toContain("offramp: node1: its host agent is draining");
});

test("Ctrl-C ends the ranks, and leaves a report", async () => {
  const { child, done } = await underWay();
  child.kill("SIGINT");
  expect(await done).toMatchObject({ status: 130, report: { errors: [{ code: "CANCELLED" }] } });
});

test.each(["SIGKILL", "SIGSTOP"])("the ranks end when the command gets %s", async (signal) => {
  const { child, done } = await underWay();
  child.kill(signal);
  await expect.poll(ranks).toEqual([]);
  child.kill("SIGKILL");
  await done;
});
