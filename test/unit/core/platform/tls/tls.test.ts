// Reloading and denying, on real agents.
import { X509Certificate } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { writeCredentials } from "../../../../../cli/certs/authority.js";
import type { LabAgent } from "../../../../../cli/lab/agent.js";
import { loadConfig } from "../../../../../core/platform/config/config.js";
import { Tls } from "../../../../../core/platform/tls/tls.js";
import { NodeClient, NodeService, PairingState, Side } from "../../../../../common/api.js";
import { CHANNEL_OPTIONS, TLS_CHANNEL_OPTIONS, callOnce } from "../../../../../common/grpc/grpc.js";
import { ChannelCredentials, connectivityState } from "@grpc/grpc-js";
import { offramp } from "../../../../support/cli.js";
import { clientOf, failureOf, joinAll, useLab } from "../../../../support/cluster.js";

// The lab's agents must not heed this, and would not start if they did.
vi.stubEnv("OFFRAMP_TLS_KEY", "/nonexistent");
afterAll(() => void vi.unstubAllEnvs());

const lab = useLab({ nodes: 2 });
const soon = { timeout: 20_000 };
const pathsOf = (agent: LabAgent) => loadConfig(agent.config).tls;
const serialOf = (pem: string | Buffer) => new X509Certificate(pem).serialNumber;
const serialAt = (agent: LabAgent) => serialOf(readFileSync(pathsOf(agent).cert));
const ask = (client: NodeClient) => callOnce(client, NodeService.getStatus, {}, { peer: "it", timeoutMs: 10_000 });
const statusOf = ({ socket }: LabAgent) =>
  ask(new NodeClient(`unix:${socket}`, ChannelCredentials.createInsecure(), CHANNEL_OPTIONS));

/** Resolves with what the agent logged of it. */
async function reload(agent: LabAgent) {
  const before = readFileSync(agent.log).length;
  const logged = () => readFileSync(agent.log).subarray(before).toString();
  process.kill(agent.pid, "SIGHUP");
  await expect.poll(logged, soon).toMatch(/certificates and deny list/);
  return logged();
}

function deny(agent: LabAgent, text: string) {
  writeFileSync(join(dirname(agent.config), "deny.txt"), text);
  return reload(agent);
}

test("renewed certificates take over, status warns of their expiry, and no call fails", async () => {
  const { host, dpu, name: node } = lab().nodes[0];
  const ranks = await joinAll(lab(), 2);
  let calling = true;
  const calls = (async () => {
    while (calling) {
      const arrays = ranks.map(({ rank }) => new Int32Array(20_000).fill(rank + 1));
      await Promise.all(ranks.map(({ group, rank }) => group.allreduce(arrays[rank])));
      expect(arrays.map((array) => array.at(-1))).toEqual([3, 3]);
    }
  })();
  for (const [agent, other, side] of [
    [host, dpu!, Side.HOST],
    [dpu!, host, Side.DPU],
  ] as const) {
    const renewed = await lab().authority.issue({ kind: "agent", side, node }, 10);
    writeCredentials(renewed, pathsOf(agent));
    await reload(agent);
    const expiry = async () => (await statusOf(other)).pairings[0].peer!.certificateExpiresMs;
    await expect.poll(expiry, soon).toBe(Date.parse(new X509Certificate(renewed.cert).validTo));
    expect(readFileSync(agent.log, "utf8")).toContain("expires within 10 days");
  }
  calling = false;
  await calls;
  expect(offramp(["status", "--socket", host.socket]).stdout).toMatch(
    /host0: .* within 10 days.*\ndpu0: .* within 10 days/,
  );
});

test("a bad new file changes nothing, and the log says why", async () => {
  const { host } = lab().nodes[1];
  const paths = pathsOf(host);
  const [ca, cert, key] = [paths.ca, paths.cert, paths.key].map((file) => readFileSync(file, "utf8"));
  writeCredentials(await lab().authority.issue({ kind: "agent", side: Side.HOST, node: "other" }), paths);
  expect(await reload(host)).toContain("a new name needs a restart");
  rmSync(paths.key);
  expect(await reload(host)).toMatch(/tls.key .* does not exist.*kept the old/);
  await clientOf({ address: host.address, tls: await lab().authority.issue({ kind: "user", name: "ann" }) });
  writeCredentials({ ca, cert, key }, paths);
  expect(await deny(host, "everyone")).toMatch(/deny.txt:1: .*kept the old/);
  expect(await deny(host, "")).toContain("reloaded");
});

test("a denied user loses its connection and gets no other, while its next certificate works", async () => {
  const { host } = lab().nodes[0];
  const issue = () => lab().authority.issue({ kind: "user", name: "ann" });
  const [lost, next] = [await issue(), await issue()];
  const join = async (tls: typeof lost, name: string) =>
    (await clientOf({ address: host.address, tls })).joinGroup({ name, rank: 0, size: 1 });
  const [first, second] = [await join(lost, "first"), await join(next, "second")];
  expect(await deny(host, `serial ${serialOf(lost.cert)}`)).toContain("user ann");
  expect((await failureOf(first.barrier())).code).toBe("UNAVAILABLE");
  expect((await failureOf(join(lost, "again"))).code).toBe("UNAVAILABLE");
  await second.barrier();
  await deny(host, "user ann");
  await failureOf(second.barrier());
});

test("an agent disconnects from a server once that server is denied, and does not call it again", async () => {
  const [{ host: caller }, { host: server }] = lab().nodes;
  const denyFile = join(lab().folder, "outgoing.txt");
  writeFileSync(denyFile, "");
  const tls = new Tls({ ...pathsOf(caller), deny: denyFile }, Side.HOST, `${denyFile}.cluster`);
  const dial = () => new NodeClient(server.address, tls.clientCredentials(), TLS_CHANNEL_OPTIONS);
  const held = dial();
  await new Promise((resolve) => held.getStatus({}, resolve));
  const state = () => held.getChannel().getConnectivityState(false);
  expect(state()).toBe(connectivityState.READY);
  writeFileSync(denyFile, "node node1");
  tls.reload();
  // Sooner than the server would close an idle connection.
  await expect.poll(state, { timeout: 5000 }).not.toBe(connectivityState.READY);
  held.close();
  await expect(ask(dial())).rejects.toThrow("on the deny list");
});

test("denying a node cuts the data link between the engines", async () => {
  const ranks = await joinAll(lab(), 2);
  await Promise.all(ranks.map(({ group }) => group.barrier()));
  const { dpu } = lab().nodes[0];
  await deny(dpu!, "node node1");
  expect(await failureOf(ranks[0].group.barrier())).toMatchObject({ code: "PEER_LOST", ranks: [1] });
  await deny(dpu!, "");
});

test.each(["host", "dpu"] as const)(
  "a %s that denies its partner drops the data link too, until it relents",
  async (side) => {
    const { host, dpu } = lab().nodes[1];
    const [agent, partner] = side === "host" ? [host, dpu!] : [dpu!, host];
    await deny(agent, `serial ${serialAt(partner)}`);
    for (const each of [agent, partner]) {
      await expect.poll(async () => (await statusOf(each)).pairings[0].state, soon).toBe(PairingState.UNPAIRED);
    }
    await expect.poll(async () => (await statusOf(agent)).pairings[0].reason, soon).toContain("deny list");
    await deny(agent, "");
    await lab().paired();
  },
);
