// Agents that die, freeze or refuse. JOBS_NODES=40 makes the tree deeper than one level.
import { describe, expect, onTestFinished, test } from "vitest";
import { setDraining } from "../../../../cli/agent-status.js";
import { range, useLab } from "../../../support/cluster.js";
import { PMI, bash, cli, sleeper, start } from "../../../unit/core/jobs/support.js";

const nodes = Math.max(3, Number(process.env.JOBS_NODES ?? 0));
const lab = useLab({
  dpusPerNode: range(nodes).map((node) => Number(node === 1)),
  config: (name) => (name === "host2" ? { jobs: { launcher: "off" } } : undefined),
});
const BOTH = ["--hosts", "node0,node1"];

function freeze(pid: number) {
  process.kill(pid, "SIGSTOP");
  onTestFinished(() => void process.kill(pid, "SIGCONT"));
  return () => process.kill(pid, "SIGCONT");
}

test("a fence and output cross every host", async () => {
  const used = range(nodes).filter((node) => node !== 2);
  const script = `${PMI} pmi cmd=barrier_in; pmi cmd=finalize; echo $OFFRAMP_MACHINE`;
  const { lines } = await cli(lab(), ["run", ...bash(`--hosts node[${used}]`, script)]);
  expect(lines).toEqual(used.map((node) => `host${node}`).sort());
});

test("a node says why it takes no part", async () => {
  const { socket } = lab().nodes[1].dpu!;
  await setDraining(socket, true);
  onTestFinished(async () => void (await setDraining(socket, false)));
  const flags = ["--hosts node2", "--hosts node0 --on dpu", "--hosts node1 --on dpu"];
  const [off, cardless, draining] = await Promise.all(
    flags.map((each) => cli(lab(), ["run", ...bash(each, "echo ran")])),
  );
  expect(off).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining("jobs are off on host2") });
  expect(cardless).toMatchObject({ status: 1, stderr: expect.stringContaining("host0: no DPU is paired") });
  expect(draining).toMatchObject({ status: 1, stderr: expect.stringContaining("dpu1 is draining") });
});

describe("no process outlives", () => {
  test("a frozen agent, whether it is the head or a relay", async () => {
    const [relayed, headed] = [sleeper(), sleeper()];
    const { host } = lab().nodes[1];
    const ranks = (time: string) => {
      const script = `echo up; exec sleep ${time}`;
      return [...BOTH, ...bash("", script), ":", ...bash("--host dpu1", script)];
    };
    const jobs = [ranks(relayed.time), ["--socket", host.socket, ...ranks(headed.time)]].map((args) =>
      start(lab(), ["run", ...args]),
    );
    await Promise.all([relayed.untilThereAre(3), headed.untilThereAre(3)]);
    // `offramp run` learns its agent's silence limit from the first reply.
    await Promise.all(jobs.map((job) => job.untilLines(3)));
    const thaw = freeze(host.pid);
    for (const { ended } of jobs)
      expect(await ended).toMatchObject({ status: 1, stderr: expect.stringContaining("silent for 6 s") });
    // Only the frozen agent's own ranks wait for it.
    await Promise.all([relayed.untilThereAre(1), headed.untilThereAre(1)]);
    thaw();
    await Promise.all([relayed.untilThereAre(0), headed.untilThereAre(0)]);
    await lab().paired();
  });

  test("a killed agent, whether it is the head or a leaf", async () => {
    const { time, untilThereAre } = sleeper();
    const { dpu } = lab().nodes[1];
    const led = start(lab(), ["run", ...BOTH, "sleep", time, ":", "--host", "dpu1", "sleep", time]);
    const own = start(lab(), ["run", "--socket", dpu!.socket, "--on", "dpu", "sleep", time], { OFFRAMP_LAB: "" });
    await untilThereAre(4);
    await dpu!.stop("SIGKILL");
    expect(await led.ended).toMatchObject({ status: 1, stderr: expect.stringContaining("dpu1") });
    expect(await own.ended).toMatchObject({ status: 1, stderr: expect.stringContaining("cannot reach the agent") });
    await untilThereAre(0);
  });
});
