import { once } from "node:events";
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { dirname, join } from "node:path";
import { credentials } from "@grpc/grpc-js";
import { parse, stringify } from "smol-toml";
import { describe, expect, onTestFinished, test } from "vitest";
import { getStatus } from "../../../cli/agent-status.js";
import { createAuthority, writeCredentials, type Credentials } from "../../../cli/certs/authority.js";
import type { LabAgent } from "../../../cli/lab/agent.js";
import { AgentStatus, PairingState, Side } from "../../../common/api.js";
import { TLS_CHANNEL_OPTIONS, fromStatus, parseAddress } from "../../../common/grpc/grpc.js";
import { Hello, PairingClient } from "../../../common/agents/internal.js";
import { PROTOCOL_VERSION } from "../../../common/versions.js";
import { crash, eventually, expectWorking, groupsOf, pairingsOf, saying } from "../core/groups/failures/support.js";
import { clientOf, failureOf, joinAll, useLab } from "../../support/cluster.js";

const { PAIRED, UNPAIRED, DEGRADED } = PairingState;

const lab = useLab({ dpusPerNode: [2] });
const host = () => lab().nodes[0].host;
const dpus = () => lab().nodes[0].dpus;

const fileOf = (agent: LabAgent, name: string) => join(dirname(agent.config), name);
const pairingWith = async (agent: LabAgent, peer: string) =>
  (await pairingsOf(agent)).find((pairing) => pairing.peer?.name === peer);
const untilDpuSays = (dpu: LabAgent, expected: object) =>
  eventually(async () => expect(await pairingsOf(dpu)).toMatchObject([expected]));
const expectCollectives = async () => expectWorking(groupsOf(await joinAll(lab(), 2)));

/** Applies `change` and restarts the second DPU. Its files are restored when the test ends. */
async function restartSpare(change: (dpu: LabAgent) => void) {
  const dpu = dpus()[1];
  const files = ["offramp.toml", "ca.pem", "agent.pem", "agent.key", "state/identity.json"].map((name) =>
    fileOf(dpu, name),
  );
  const saved = files.map((file) => readFileSync(file));
  onTestFinished(async () => {
    await dpu.stop();
    files.forEach((file, index) => writeFileSync(file, saved[index]));
    await dpu.start();
    await lab().paired();
  });
  await dpu.stop();
  change(dpu);
  await dpu.start();
  return dpu;
}

const withPairing = (settings: object) => (dpu: LabAgent) => {
  const config: any = parse(readFileSync(dpu.config, "utf8"));
  writeFileSync(dpu.config, stringify({ ...config, pairing: { ...config.pairing, ...settings } }));
};

const withCredentials = (issued: Credentials) => (dpu: LabAgent) =>
  writeCredentials(issued, {
    ca: fileOf(dpu, "ca.pem"),
    cert: fileOf(dpu, "agent.pem"),
    key: fileOf(dpu, "agent.key"),
  });

describe("a host and its DPUs", () => {
  test("each side reports the other, and the DPUs are told apart by their stored ids", async () => {
    const { agent, pairings } = await getStatus(host().socket);
    for (const dpu of dpus()) {
      const { id } = JSON.parse(readFileSync(fileOf(dpu, "state/identity.json"), "utf8"));
      expect(pairings.filter(({ peer }) => peer!.id === id)).toMatchObject([
        { state: PAIRED, link: "dma", reason: "", peer: { name: dpu.name, side: Side.DPU, node: "node0" } },
      ]);
      expect(await pairingsOf(dpu)).toMatchObject([{ state: PAIRED, peer: { id: agent!.id, bootId: agent!.bootId } }]);
    }
    expect(pairings).toHaveLength(2);
  });

  test("heartbeats carry each side's load to the other", async () => {
    const uptimes = () =>
      Promise.all(
        [pairingWith(host(), "dpu0"), pairingWith(dpus()[0], "host0")].map(
          async (pairing) => (await pairing)!.peer!.load!.agentUptimeSeconds,
        ),
      );
    const before = await uptimes();
    await eventually(
      async () => (await uptimes()).forEach((now, side) => expect(now).toBeGreaterThan(before[side])),
      200,
    );
  });

  test("with the host first, a DPU that restarts pairs again under the same id and a new boot id", async () => {
    const [before, sibling] = [await pairingWith(host(), "dpu0"), await pairingWith(host(), "dpu0-1")];
    await crash(dpus()[0]);
    await lab().paired();
    const after = await pairingWith(host(), "dpu0");
    expect(after!.peer!.id).toBe(before!.peer!.id);
    expect(after!.peer!.bootId).not.toBe(before!.peer!.bootId);
    expect(await pairingWith(host(), "dpu0-1")).toMatchObject({
      state: PAIRED,
      peer: { bootId: sibling!.peer!.bootId },
    });
    expect(await pairingsOf(host())).toHaveLength(2);
    await expectCollectives();
  });

  test("with the DPU first, it says why it waits, serves its own programs, and pairs when the host comes", async () => {
    await host().stop("SIGKILL");
    await crash(dpus()[0]);
    for (const dpu of dpus())
      await untilDpuSays(dpu, { state: UNPAIRED, reason: saying(`cannot reach ${host().address}`) });
    await expectWorking(
      groupsOf(await joinAll(lab(), [dpus()[0].socket, dpus()[1].socket], { rendezvous: dpus()[0].address })),
    );
    await host().start();
    await lab().paired();
    await expectCollectives();
  });

  test("losing the pairing link alone fails no call, and both sides say so until it is back", async () => {
    const target = parseAddress(host().address, "the host");
    const sockets: Socket[] = [];
    const relay = createServer((near) => {
      const far = connect(target.port, target.host);
      for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
      near.pipe(far).pipe(near);
    });
    const cut = () => void (relay.close(), sockets.forEach((socket) => socket.destroy()));
    onTestFinished(cut);
    await once(relay.listen(0, target.host), "listening");
    const { port } = relay.address() as AddressInfo;
    const dpu = await restartSpare(withPairing({ host: `${target.host}:${port}` }));
    await lab().paired();
    const groups = groupsOf(await joinAll(lab(), 2));

    cut();
    await untilDpuSays(dpu, { state: DEGRADED });
    await eventually(async () =>
      expect(await pairingWith(host(), dpu.name)).toMatchObject({
        state: DEGRADED,
        reason: saying("the pairing link is down"),
      }),
    );
    await expectWorking(groups);
    relay.listen(port, target.host);
    await lab().paired();
    await expectWorking(groups);
  });
});

describe("a DPU is refused", () => {
  /** Registers as a DPU would, and returns the host's error. */
  async function objectionTo({ ca, cert, key }: Credentials, protocol = PROTOCOL_VERSION) {
    const tls = credentials.createSsl(Buffer.from(ca), Buffer.from(key), Buffer.from(cert));
    const client = new PairingClient(host().address, tls, TLS_CHANNEL_OPTIONS);
    onTestFinished(() => client.close());
    const stream = client.pair();
    const status = AgentStatus.create({ id: "guest", name: "guest" });
    const hello = Hello.create({
      status,
      agent: { side: Side.DPU, node: "node0", protocol, oldestProtocol: protocol },
      link: "dma",
    });
    stream.write({ body: { $case: "hello", hello } });
    const [error] = await once(stream.resume(), "error");
    return fromStatus(error, "the host");
  }
  const dpuOf = (node: string) => ({ kind: "agent", side: Side.DPU, node }) as const;

  test("when its id is cloned from one that is paired, which is left alone; deleting the id fixes it", async () => {
    const original = await pairingWith(host(), "dpu0");
    const clone = await restartSpare((dpu) =>
      copyFileSync(fileOf(dpus()[0], "state/identity.json"), fileOf(dpu, "state/identity.json")),
    );
    const refusal = { state: UNPAIRED, reason: saying(/same id, dpu0, is still paired.*delete identity.json/) };
    await untilDpuSays(clone, refusal);
    expect(await pairingsOf(host())).toContainEqual(expect.objectContaining(refusal));
    expect(await pairingWith(host(), "dpu0")).toMatchObject({
      state: PAIRED,
      peer: { bootId: original!.peer!.bootId },
    });
    await expectCollectives();

    rmSync(fileOf(clone, "state/identity.json"));
    await crash(clone);
    await lab().paired();
  });

  test("when its kind of link differs; both sides, and a rank that wanted it, say so", async () => {
    await dpus()[0].stop();
    const dpu = await restartSpare(withPairing({ link: "tcp" }));
    onTestFinished(() => dpus()[0].start());
    const reason = "pairing.link is tcp on the DPU and dma on the host";
    await untilDpuSays(dpu, { state: UNPAIRED, reason: saying(reason) });
    expect(await pairingsOf(host())).toContainEqual(
      expect.objectContaining({ state: UNPAIRED, reason: saying(reason) }),
    );
    const client = await clientOf({ socket: host().socket });
    expect(await failureOf(client.joinGroup({ rank: 0, size: 1 }))).toMatchObject({
      code: "UNAVAILABLE",
      message: saying(`dpu0-1: ${reason}`),
    });
  });

  test("when it is another node's, by the DPU and by the host", async () => {
    const issued = await lab().authority.issue(dpuOf("node7"));
    await untilDpuSays(await restartSpare(withCredentials(issued)), {
      state: UNPAIRED,
      reason: saying("not for the host of node node7"),
    });
    expect(await objectionTo(issued)).toMatchObject({
      code: "PERMISSION_DENIED",
      message: saying("only with the DPUs of node node0"),
    });
  });

  test("when it is under another CA, by the DPU and by the host", async () => {
    const issued = await (await createAuthority("Another cluster")).issue(dpuOf("node0"));
    await untilDpuSays(await restartSpare(withCredentials(issued)), { state: UNPAIRED, reason: saying("certificate") });
    expect(await objectionTo({ ...issued, ca: lab().authority.cert })).toMatchObject({ code: "UNAVAILABLE" });
    expect(await pairingWith(host(), "guest")).toBeUndefined();
  });

  test("when it speaks another version of the protocol", async () => {
    const versions = saying(
      new RegExp(`protocol ${PROTOCOL_VERSION + 1}, .* speaks protocol ${PROTOCOL_VERSION}; upgrade`),
    );
    const objection = await objectionTo(await lab().authority.issue(dpuOf("node0")), PROTOCOL_VERSION + 1);
    expect(objection).toMatchObject({ code: "FAILED_PRECONDITION", message: versions });
    expect(await pairingWith(host(), "guest")).toMatchObject({ state: UNPAIRED, reason: versions });
  });
});
