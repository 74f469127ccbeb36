import { afterEach, expect, test } from "vitest";
import { getStatus } from "../../cli/agent-status.js";
import { eventually, offramp, saying } from "../failures/support.js";
import { clientOf, failureOf, joinAll, useLab } from "../support/cluster.js";

const lab = useLab();
afterEach(async () => {
  await offramp(lab(), "drain", "--resume");
  // A host hears of its DPU with the next heartbeat.
  for (const { host } of lab().nodes) {
    await eventually(async () => expect((await getStatus(host.socket)).pairings[0].peer!.load!.draining).toBe(false));
  }
});

const joinAlone = async (socket: string, placement: "dpu" | "any" = "dpu") =>
  (await clientOf({ socket })).joinGroup({ rank: 0, size: 1, placement });

test("refuses new groups, lets running ones go on and split, and returns when they have left", async () => {
  const ranks = await joinAll(lab(), 2);
  const impatient = await offramp(lab(), "drain", "--timeout", "0");
  expect(impatient).toMatchObject({ status: 1, stderr: saying(/1 group is still running/) });

  const refusal = await failureOf(joinAlone(lab().nodes[0].host.socket));
  expect(refusal).toMatchObject({ code: "UNAVAILABLE", message: saying(/host agent of node0.* is draining/) });
  expect((await offramp(lab(), "status")).stdout).toContain("serving, draining");

  const draining = offramp(lab(), "drain");
  const sums = ranks.map(async ({ client, group }) => {
    const value = Int32Array.of(3);
    await (await group.split(0)).allreduce(value);
    await client.close();
    return value[0];
  });
  expect(await Promise.all(sums)).toEqual([6, 6]);
  expect(await draining).toMatchObject({ status: 0, stdout: saying(/^Drained/) });
});

test("a draining DPU takes no new group from its host, and `any` then runs on the host", async () => {
  const { host, dpu } = lab().nodes[0];
  expect((await offramp(lab(), "drain", "--socket", dpu!.socket)).status).toBe(0);
  expect(await failureOf(joinAlone(host.socket))).toMatchObject({ code: "UNAVAILABLE", message: saying(/draining/) });
  await eventually(async () => expect((await getStatus(host.socket)).pairings[0].peer!.load!.draining).toBe(true));
  expect((await joinAlone(host.socket, "any")).members[0].executedOn).toBe("host");
});

test("--resume takes new groups again", async () => {
  await offramp(lab(), "drain");
  await offramp(lab(), "drain", "--resume");
  const group = await eventually(() => joinAlone(lab().nodes[0].host.socket));
  expect((await group.barrier()).executedOn).toBe("dpu");
});
