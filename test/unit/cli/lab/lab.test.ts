import { X509Certificate } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { getStatus } from "../../../../cli/agent-status.js";
import { startLab } from "../../../../cli/lab/lab.js";
import { loadConfig } from "../../../../core/platform/config/config.js";
import { parseIdentity } from "../../../../core/platform/tls/identity.js";
import { PairingState, Side } from "../../../../common/api.js";

describe("a lab with two cards in one node and none in the other", () => {
  const reports = [];
  let lab;
  beforeAll(async () => {
    lab = await startLab({
      dpusPerNode: [2, 0],
      config: { tuning: { window: 3 } },
      report: (text) => reports.push(text),
    });
    await lab.paired();
  });
  afterAll(() => lab?.stop());
  const agents = () => lab.nodes.flatMap(({ host, dpus }) => [host, ...dpus]);
  const onDisk = () => JSON.parse(readFileSync(lab.env.OFFRAMP_LAB, "utf8"));

  test("agents detect their sides and cards", async () => {
    const seen = await Promise.all(agents().map(async ({ socket }) => (await getStatus(socket)).agent));
    expect(seen.map(({ name, node, side, cards }) => [name, node, side, cards.length])).toEqual([
      ["host0", "node0", Side.HOST, 2],
      ["dpu0", "node0", Side.DPU, 1],
      ["dpu0-1", "node0", Side.DPU, 1],
      ["host1", "node1", Side.HOST, 0],
    ]);
    expect(seen.map(({ address }) => address)).toEqual(agents().map(({ address }) => address));
  });

  test("every address is on loopback, and overrides keep the rest of the config", () => {
    for (const { config } of agents()) {
      const { network, pairing, tuning } = loadConfig(config);
      for (const address of [network.listen, network.fabric, pairing.host, pairing.data])
        expect(address).toMatch(/^127\./);
      expect([tuning.window, pairing.link]).toEqual([3, "dma"]);
    }
  });

  test("certificates carry their holder's name, whatever is in it, and suit a clock stuck in 1970", async () => {
    const identity = { kind: "user", name: `O'Brien, "Zoë" #1+${"x".repeat(80)}` } as const;
    const { ca, cert } = await lab.authority.issue(identity);
    const certificate = new X509Certificate(cert);
    expect(parseIdentity(certificate.subjectAltName)).toEqual(identity);
    expect(certificate.verify(new X509Certificate(ca).publicKey)).toBe(true);
    expect(Date.parse(certificate.validFrom)).toBe(0);
    // Client authentication only: a user cannot pose as an agent.
    expect(certificate.keyUsage).toEqual(["1.3.6.1.5.5.7.3.2"]);
    expect(statSync(lab.tls.key).mode & 0o777).toBe(0o600);
  });

  test.each(["dpu", "host"])("a killed %s agent is restarted, listed anew, and pairs again", async (side) => {
    const { pid, socket, name } = lab.nodes[0][side];
    const before = (await getStatus(socket)).agent;
    process.kill(pid, "SIGKILL");
    await expect.poll(() => onDisk().nodes[0][side].pid, { timeout: 60_000 }).not.toBe(pid);
    await lab.paired();
    const { agent, pairings } = await getStatus(socket);
    expect(agent.id).toBe(before.id);
    expect(agent.bootId).not.toBe(before.bootId);
    expect(new Set(pairings.map(({ state }) => state))).toEqual(new Set([PairingState.PAIRED]));
    expect(reports).toContain(`${name} was killed by SIGKILL; restarting it`);
  });

  test("a stopped agent stays down until it is started", async () => {
    const { dpu } = lab.nodes[0];
    await dpu.stop();
    await expect(lab.paired({ timeoutMs: 1000 })).rejects.toThrow("dpu0 has not paired with host0");
    await dpu.start();
    await lab.paired();
  });
});

test("an agent that cannot start shows its log", async () => {
  const config = (name) => (name === "dpu0" ? { tuning: { window: 1000 } } : {});
  await expect(startLab({ nodes: 1, config })).rejects.toThrow(/dpu0 cannot start[^]*tuning\.window/);
});
