// Addresses that mean nothing on another machine, in a lab whose machines really are apart. Needs root.
import { readFileSync, writeFileSync } from "node:fs";
import { parse, stringify } from "smol-toml";
import { expect, test } from "vitest";
import { getStatus } from "../../../../cli/agent-status.js";
import type { LabAgent } from "../../../../cli/lab/agent.js";
import { expectAll, expectWorking, groupsOf, saying, termsFor } from "../../../unit/core/groups/failures/support.js";
import { clientOf, failureOf, hostSockets, joinAll, useLab } from "../../../support/cluster.js";

const lab = useLab({ netns: true });

async function restartWith(agent: LabAgent, fabric: string) {
  await agent.stop();
  const config: any = parse(readFileSync(agent.config, "utf8"));
  writeFileSync(agent.config, stringify({ ...config, network: { ...config.network, fabric } }));
  await agent.start();
  await lab().paired();
}

const DATA_PORT = "enp3s0f0s0 (198.18.1.2)";

test.each(["192.168.100.2", "tmfifo_net0", "eth7"])("an agent told to advertise %s does not start", async (fabric) => {
  const { dpu } = lab().nodes[1];
  await failureOf(restartWith(dpu!, fabric));
  const complaint = readFileSync(dpu!.log, "utf8").trim().split("\n").at(-1);
  for (const part of [`network.fabric is "${fabric}"`, "tmfifo_net0 (192.168.100.2)", DATA_PORT])
    expect(complaint).toContain(part);
});

test("a loopback address is not advertised to another machine, though it serves a group within one", async () => {
  const { host, dpu } = lab().nodes[1];
  await restartWith(dpu!, "127.0.0.1");
  const terms = termsFor(lab(), 2);
  const failures = hostSockets(lab(), 2).map(async (socket, rank) =>
    failureOf((await clientOf({ socket })).joinGroup({ ...terms, rank })),
  );
  await expectAll(failures, {
    code: "INVALID_ARGUMENT",
    message: saying(/node1.*loopback address 127\.0\.0\.1.*network\.fabric/),
  });
  await expectAll(failures, { message: saying(DATA_PORT) });
  await expectWorking(groupsOf(await joinAll(lab(), [host.socket, host.socket])));
});

test("left to choose, an agent advertises its data port and not tmfifo", async () => {
  const { dpu } = lab().nodes[1];
  await restartWith(dpu!, "auto");
  expect((await getStatus(dpu!.socket)).agent!.address).toBe("198.18.1.2:10000");
  await expectWorking(groupsOf(await joinAll(lab(), 2)));
});
