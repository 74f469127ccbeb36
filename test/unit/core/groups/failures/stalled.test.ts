// Agents that stall for less than the default silence limit. The cases share their wait.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { packagePath } from "../../../../../common/versions.js";
import { start } from "../../jobs/support.js";
import { clientOf, joinAll, remoteClientOf, useLab } from "../../../../support/cluster.js";
import { agentsOf, expectWorking, groupsOf, hostsOf, logOf, termsFor } from "./support.js";

const STALL_MS = 20_000;

vi.stubEnv("OFFRAMP_LAB_SILENCE_SECONDS", "");
const lab = useLab({ nodes: 3 });

test("a host agent and a DPU agent that stop for 20 s cost idle jobs, calls and joins only time", async () => {
  const [healthy, stalled, other] = hostsOf(lab());
  expect(readFileSync(stalled.config, "utf8")).not.toContain("silence_seconds");
  const sockets = [healthy.socket, stalled.socket, other.socket];
  const resume = join(lab().folder, "resume");
  const program = [
    "--hosts",
    "node[0-2]",
    process.execPath,
    packagePath("test/unit/core/groups/failures/idle-rank.js"),
    resume,
  ];
  // The agent that stalls is a leaf of one job, and the head of the other.
  const jobs = [healthy, stalled].map(({ socket }) => start(lab(), ["run", "--socket", socket, ...program]));
  const remote = await remoteClientOf(lab(), stalled);
  const joinMixed = async () => {
    const terms = termsFor(lab(), 3);
    const [onHost, direct] = await Promise.all([stalled, other].map(({ socket }) => clientOf({ socket })));
    return Promise.all([
      remote.joinGroup({ ...terms, rank: 0 }),
      onHost.joinGroup({ ...terms, rank: 1, placement: "host" }),
      direct.joinGroup({ ...terms, rank: 2 }),
    ]);
  };
  const [idle, busy] = [await joinMixed(), await joinMixed()];
  await Promise.all(jobs.map(({ untilLines }) => untilLines(3)));

  const signal = (name: string) => [stalled, lab().nodes[2].dpu!].forEach(({ pid }) => process.kill(pid, name));
  signal("SIGSTOP");
  onTestFinished(() => signal("SIGCONT"));
  const joins = [
    // Each waits for something else: its own agent, the rendezvous, and a new link to the DPU.
    joinAll(lab(), sockets),
    joinAll(lab(), [healthy.socket, healthy.socket], { rendezvous: stalled.address }),
    joinAll(lab(), [healthy.socket, other.socket], (rank) => ({ placement: rank === 0 ? "host" : "dpu" })),
  ];
  const waiting = [expectWorking(busy), remote.pool.list(), ...joins];
  const late = start(lab(), ["run", "--hosts", "node[0-2]", "true"]);
  expect(await Promise.race([...waiting, late.ended, sleep(STALL_MS, "waiting")])).toBe("waiting");
  signal("SIGCONT");

  await Promise.all(waiting);
  await expectWorking(idle);
  for (const ranks of await Promise.all(joins)) await expectWorking(groupsOf(ranks));
  expect(groupsOf(await joins[0]).map(({ whyNotDirect }) => whyNotDirect)).toEqual(Array(3).fill(undefined));
  expect(await late.ended).toMatchObject({ status: 0, stderr: "" });
  writeFileSync(resume, "");
  const lines = [...Array(3).fill("6 direct"), ...Array(3).fill("60 direct")];
  for (const { ended } of jobs) expect(await ended).toMatchObject({ status: 0, stderr: "", lines });
  expect(JSON.stringify(agentsOf(lab()).map(logOf))).not.toMatch(/silent|unpaired|lost the pairing/);
});
