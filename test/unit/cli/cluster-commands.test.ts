// `offramp topology`, `ping` and `status`, over several nodes.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { dial, getStatus, callOptions } from "../../../cli/agent-status.js";
import { createAuthority, writeCredentials } from "../../../cli/certs/authority.js";
import { Hop, NodeService, PingRequest } from "../../../common/api.js";
import { callOnce } from "../../../common/grpc/grpc.js";
import { eventually, expectWorking, groupsOf, offramp, pairingsOf, saying } from "../core/groups/failures/support.js";
import { failureOf, joinAll, range, useLab } from "../../support/cluster.js";

// Node 0 has the emulated dma link, node 1 has tcp, and node 2 has no card.
const lab = useLab({
  dpusPerNode: [1, 1, 0],
  config: (name) => (name.endsWith("1") ? { pairing: { link: "tcp" } } : {}),
});

const cells = (text: string) =>
  text
    .trim()
    .split("\n")
    .map((line) => line.split(/ {2,}/));
const ip = ({ address }) => address.split(":")[0];
const outsideLab = (env, ...args) => offramp({ ...lab(), env: { ...lab().env, OFFRAMP_LAB: "", ...env } }, ...args);

test("topology shows every node of a lab", async () => {
  const [first, second, third] = lab().nodes;
  const { status, stdout } = await offramp(lab(), "topology");
  expect(cells(stdout).slice(1)).toEqual([
    [
      "node0",
      "host0",
      "dpu0",
      "BlueField-2",
      "paired",
      saying(/^127\./),
      saying(/^dma \(emulated\) 127\./),
      first.dpu!.address,
    ],
    ["node1", "host1", "dpu1", "BlueField-2", "paired", saying(/^127\./), saying(/^tcp 127\./), second.dpu!.address],
    ["node2", "host2", "-", "none", "host only", "-", "-", third.host.address],
  ]);
  expect(status).toBe(0);
});

test("ping measures every hop, beside a group that goes on working", async () => {
  const groups = groupsOf(await joinAll(lab(), 2));
  const { status, stdout, stderr } = await offramp(lab(), "ping", "--json", "--hosts", "node[0-2]");
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  const { hops } = JSON.parse(stdout);
  expect(hops.map(({ hop, from, to, link }) => `${hop} ${from} ${to} ${link}`)).toEqual([
    ...["client here host0 tls", "pairing host0 dpu0 tls", "data host0 dpu0 dma"],
    ...["client here host1 tls", "pairing host1 dpu1 tls", "data host1 dpu1 tcp"],
    "client here host2 tls",
    ...["fabric dpu0 dpu1 tcp", "fabric dpu1 host2 tcp", "fabric host2 dpu0 tcp"],
  ]);
  for (const hop of hops)
    expect(Math.min(hop.roundTripMs, hop.outBytesPerSecond, hop.backBytesPerSecond)).toBeGreaterThan(0);
  await expectWorking(groups);

  const listed = await offramp(lab(), "status", "--groups", "--json", "--hosts", "NODE1");
  expect(JSON.parse(listed.stdout).groups).toMatchObject([{ size: 2, ranks: [{ rank: 1 }] }]);
});

test("an agent refuses a ping that makes no sense, and too many at once", async () => {
  const { socket, address } = lab().nodes[0].host;
  const ping = (request) => callOnce(dial(socket), NodeService.ping, PingRequest.create(request), callOptions(socket));
  expect((await failureOf(ping({}))).code).toBe("INVALID_ARGUMENT");
  expect((await failureOf(ping({ hop: Hop.DATA, dpu: "nobody" }))).code).toBe("NOT_FOUND");
  for (const bad of ["two words", address])
    expect((await failureOf(ping({ hop: Hop.FABRIC, address: bad }))).code).toBe("INVALID_ARGUMENT");
  const echo = callOnce(
    dial(socket),
    NodeService.echo,
    { payload: new Uint8Array(), replyBytes: 2 ** 31 },
    callOptions(socket),
  );
  expect((await failureOf(echo)).code).toBe("INVALID_ARGUMENT");

  // While the DPU is frozen, none of them can end.
  const dpu = (await getStatus(socket)).pairings[0].peer!.id;
  const { pid } = lab().nodes[0].dpu!;
  process.kill(pid, "SIGSTOP");
  const pings = range(5).map(() =>
    ping({ hop: Hop.DATA, dpu }).then(
      () => "ok",
      ({ code }) => code,
    ),
  );
  await Promise.race(pings).finally(() => process.kill(pid, "SIGCONT"));
  expect((await Promise.all(pings)).sort()).toEqual(["RESOURCE_EXHAUSTED", "ok", "ok", "ok", "ok"]);
});

test("outside a lab, a list needs a certificate of the cluster", async () => {
  const { host } = lab().nodes[1];
  const list = ["--hosts", host.address];
  const bundle = async (name, authority) => {
    const folder = join(lab().folder, name);
    mkdirSync(folder);
    const files = { ca: join(folder, "ca.pem"), cert: join(folder, "user.pem"), key: join(folder, "user.key") };
    writeCredentials(await authority.issue({ kind: "user", name }), files);
    return folder;
  };
  const [ours, theirs] = [await bundle("ann", lab().authority), await bundle("bob", await createAuthority("Other"))];
  const home = dirname(host.config);
  const agents = {
    OFFRAMP_TLS_CA: join(home, "ca.pem"),
    OFFRAMP_TLS_CERT: join(home, "agent.pem"),
    OFFRAMP_TLS_KEY: join(home, "agent.key"),
  };

  expect(await outsideLab({ OFFRAMP_TLS: ours }, "status", ...list)).toMatchObject({
    status: 0,
    stdout: saying(host.address),
  });
  expect(await outsideLab(agents, "topology", ...list)).toMatchObject({ status: 0, stdout: saying("dpu1") });
  expect(await outsideLab(agents, "status", "--groups", ...list)).toMatchObject({
    status: 1,
    stderr: saying("certs user root"),
  });
  expect(await outsideLab({}, "topology", "--tls", theirs, ...list)).toMatchObject({
    status: 1,
    stderr: saying(/certificate/),
  });
  const none = await outsideLab({ OFFRAMP_TLS_KEY: join(home, "none.key") }, "ping", ...list);
  expect(none).toMatchObject({ status: 2, stderr: saying(/there is none.*--tls/) });
});

test("names the nodes that do not answer, and the hops that are down", async () => {
  const [first, second, third] = lab().nodes;
  await Promise.all([first.dpu!.stop(), second.host.stop()]);
  await eventually(async () => expect((await pairingsOf(first.host))[0].reason).toContain("data link is down"));
  const hostfile = join(lab().folder, "hosts");
  writeFileSync(hostfile, "\uFEFFnode0 slots=2\r\n\r\nnode1:4 # spare\r\nnode2\r\n");

  const topology = await offramp(lab(), "topology", "--json", "--hostfile", hostfile);
  expect(JSON.parse(topology.stdout)).toMatchObject({
    nodes: [{ dpus: [{ name: "dpu0", state: "unpaired" }] }, { host: { address: third.host.address }, dpus: [] }],
    silent: [{ name: "node1", error: saying(ip(second.host)) }],
  });
  const ping = await offramp(lab(), "ping");
  expect(ping.stdout).toMatch(/^node2 +client +here +host2 +socket +[\d.]+ ms .*B\/s$/m);
  expect(ping.stderr).toMatch(/node0: the data hop to dpu0 failed[^]*no answer from node1;/);
  expect([topology.status, ping.status]).toEqual([1, 1]);
});
