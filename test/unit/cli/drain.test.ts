import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { ChannelCredentials } from "@grpc/grpc-js";
import { afterEach, expect, test } from "vitest";
import { getStatus, setDraining } from "../../../cli/agent-status.js";
import { writeCredentials } from "../../../cli/certs/authority.js";
import { Side } from "../../../common/api.js";
import { eventually, offramp, saying } from "../core/groups/failures/support.js";
import { clientOf, failureOf, joinAll, useLab } from "../../support/cluster.js";

const lab = useLab();
afterEach(async () => {
  await Promise.all(
    lab().nodes.flatMap(({ host, dpu }) => [host, dpu!].map(({ socket }) => setDraining(socket, false))),
  );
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

test("--hosts drains each host and its DPU, and names the nodes that still have groups", async () => {
  const ranks = await joinAll(lab(), 2);
  const draining = async () => {
    const agents = lab().nodes.flatMap(({ host, dpu }) => [host, dpu!]);
    return Promise.all(agents.map(async ({ socket }) => (await getStatus(socket)).agent!.load!.draining));
  };
  const root = join(lab().folder, "root");
  mkdirSync(root);
  const files = { ca: join(root, "ca.pem"), cert: join(root, "user.pem"), key: join(root, "user.key") };
  writeCredentials(await lab().authority.issue({ kind: "user", name: "root" }), files);
  const drain = (...args: string[]) => offramp(lab(), "drain", "--hosts", "node[0-1]", "--tls", root, ...args);

  expect(await drain("--timeout", "0")).toMatchObject({
    status: 1,
    stderr: saying(/running on node\[0-1\] after 0 s/),
  });
  expect(await draining()).toEqual([true, true, true, true]);
  await Promise.all(ranks.map(({ client }) => client.close()));
  expect(await drain()).toMatchObject({ status: 0, stdout: saying(/^Drained/) });
  expect((await drain("--resume")).status).toBe(0);
  expect(await draining()).toEqual([false, false, false, false]);
});

test.each([
  ["a host", { kind: "agent", side: Side.HOST, node: "node1" }, true],
  ["a DPU, even the node's own", { kind: "agent", side: Side.DPU, node: "node0" }, false],
  ["a user", { kind: "user", name: "alice" }, false],
  ["a user with the name of the agent's", { kind: "user", name: "offramp" }, false],
] as const)("the certificate of %s drains over TCP only if it stands for root", async (_, identity, allowed) => {
  const { ca, cert, key } = await lab().authority.issue(identity);
  const credentials = ChannelCredentials.createSsl(Buffer.from(ca), Buffer.from(key), Buffer.from(cert));
  const { name, address, socket } = lab().nodes[0].host;
  const outcome = await setDraining({ name, address, credentials }, true).then(
    () => "done",
    ({ code }) => code,
  );
  expect(outcome).toBe(allowed ? "done" : "PERMISSION_DENIED");
  expect((await getStatus(socket)).agent!.load!.draining).toBe(allowed);
});

test("--resume takes new groups again", async () => {
  await offramp(lab(), "drain");
  await offramp(lab(), "drain", "--resume");
  const group = await eventually(() => joinAlone(lab().nodes[0].host.socket));
  expect((await group.barrier()).executedOn).toBe("dpu");
});
