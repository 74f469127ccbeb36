// What crosses which wire, by the kernel's own counters, in a lab wired like real cards.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, readdirSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { getStatus } from "../../../../cli/agent-status.js";
import { CLI } from "../../../../cli/lab/agent.js";
import { startLab } from "../../../../cli/lab/lab.js";
import { connect } from "../../../../clients/typescript/index.js";
import { PairingState } from "../../../../common/api.js";
import { formatBytes } from "../../../../common/units.js";
import { clientOf } from "../../../support/cluster.js";
import { withRepeats } from "../../../support/thorough.js";

const [KiB, MiB] = [2 ** 10, 2 ** 20];
const PATIENCE = { timeout: 60_000 };

function on(machine, script) {
  const [program, ...args] = [...machine.enter, "sh", "-ec", script];
  return execFileSync(program, args, { encoding: "utf8", timeout: 30_000 });
}

async function pairedLab(options) {
  const lab = await startLab({ netns: true, ...options });
  onTestFinished(() => lab.stop());
  await lab.paired();
  return lab;
}

const pairingOf = async ({ socket }) => (await getStatus(socket)).pairings[0];

function counters({ pid }, name) {
  const line = new RegExp(`^ *${name}:(.*)`, "m").exec(readFileSync(`/proc/${pid}/net/dev`, "utf8"))[1];
  const fields = line.trim().split(/ +/).map(Number);
  return { received: fields[0], sent: fields[8] };
}

const wires = ({ host, dpu }) => ({
  tmfifo: counters(host, "tmfifo_net0"),
  hostPort: counters(host, "enp3s0f0np0"),
  dpuPort: counters(dpu, "enp3s0f0s0"),
  uplink: counters(dpu, "p0"),
});

/** Joins ranks on every host. The function it returns runs one checked allreduce, and gives each node's traffic. */
async function prepareAllreduce(lab, bytes, ranksPerNode = 1) {
  const [name, size] = [crypto.randomUUID(), lab.nodes.length * ranksPerNode];
  const join = async (rank) => {
    const client = await connect({ socket: lab.nodes[Math.floor(rank / ranksPerNode)].host.socket });
    onTestFinished(() => client.close());
    const group = await client.joinGroup({ name, rank, size, rendezvous: lab.rendezvous, timeoutMs: 60_000 });
    return { group, data: await client.allocate(Float32Array, bytes / 4) };
  };
  const ranks = await Promise.all([...Array(size).keys()].map(join));
  expect(new Set(ranks[0].group.members.map(({ node }) => node)).size).toBe(lab.nodes.length);

  return async (meanwhile = () => {}) => {
    ranks.forEach(({ data }, rank) => {
      for (let i = 0; i < data.length; i++) data[i] = (i % 2053) + rank;
    });
    const before = lab.nodes.map(wires);
    const calls = ranks.map(({ group, data }) => group.allreduce(data));
    meanwhile();
    for (const { executedOn } of await Promise.all(calls)) expect(executedOn).toBe("dpu");
    const traffic = lab.nodes.map(wires);
    traffic.forEach((node, index) => {
      for (const wire in node) for (const way in node[wire]) node[wire][way] -= before[index][wire][way];
    });
    const wrong = (value, i) => value !== size * (i % 2053) + (size * (size - 1)) / 2;
    for (const { data } of ranks) expect(data.findIndex(wrong)).toBe(-1);
    return traffic;
  };
}

describe.each(withRepeats(["dma"], ["tcp"]))("over the %s link", (link) => {
  let lab;
  beforeAll(async () => {
    lab = await startLab({ netns: true, link });
    await lab.paired();
  });
  afterAll(() => lab?.stop());

  test("every node pairs over its own tmfifo, at the real addresses", async () => {
    for (const { name, host, dpu } of lab.nodes) {
      const [ofHost, ofDpu] = [await pairingOf(host), await pairingOf(dpu)];
      expect(ofHost).toMatchObject({ link, warnings: [], peer: { name: dpu.name, node: name } });
      expect(ofHost.pairingAddress).toMatch(/^192\.168\.100\.2\b/);
      expect(ofDpu.pairingAddress).toMatch(/^192\.168\.100\.1\b/);
      expect(ofDpu.dataAddress).toMatch(/^198\.18\./);
      expect(counters(host, "tmfifo_net0").received).toBeGreaterThan(KiB);
    }
  });

  test("a 64 MiB allreduce stays off tmfifo, and its exchange leaves from the DPUs", async () => {
    const bytes = 64 * MiB;
    const allreduce = await prepareAllreduce(lab, bytes);
    for (const [index, node] of (await allreduce()).entries()) {
      const show = ([wire, { sent, received }]) => `${wire} ${formatBytes(sent)} out, ${formatBytes(received)} in`;
      console.log(`${link}, node ${index}: ${Object.entries(node).map(show).join("; ")}`);
      const { tmfifo, hostPort, dpuPort, uplink } = node;
      expect(tmfifo.sent + tmfifo.received).toBeLessThan(64 * KiB);
      expect(uplink.sent).toBeGreaterThanOrEqual(bytes);
      // The DPU's own port sent all that reached the uplink and the host, so none of it went from host to uplink.
      expect(dpuPort.sent).toBeGreaterThan(uplink.sent + hostPort.received - 64 * KiB);
      expect(dpuPort.received).toBeGreaterThan(uplink.received + hostPort.sent - 64 * KiB);
      expect(hostPort.sent).toBeLessThan(link === "dma" ? MiB : 1.1 * bytes);
    }
  });

  test("2 nodes x 4 ranks put at most 1.1x the bytes of 2 x 1 on the fabric", async () => {
    const fabricBytes = async (ranksPerNode) => {
      const allreduce = await prepareAllreduce(lab, 16 * MiB, ranksPerNode);
      return (await allreduce()).reduce((sum, { uplink }) => sum + uplink.sent, 0);
    };
    const [one, four] = [await fabricBytes(1), await fabricBytes(4)];
    console.log(`${link}: 2 x 1 sent ${one} bytes, 2 x 4 sent ${four}: ${(four / one).toFixed(4)}x`);
    expect(one).toBeGreaterThanOrEqual(2 * 16 * MiB);
    expect(four / one).toBeLessThanOrEqual(1.1);
  });

  test("a put and a get stay off tmfifo", async () => {
    const { host } = lab.nodes[0];
    const { pool } = await clientOf({ socket: host.socket });
    const before = counters(host, "tmfifo_net0");
    await pool.put("a", new Uint8Array(16 * MiB).fill(7));
    expect((await pool.get("a")).at(-1)).toBe(7);
    const { sent, received } = counters(host, "tmfifo_net0");
    expect(sent - before.sent + received - before.received).toBeLessThan(256 * KiB);
  });

  test("losing tmfifo fails no call, and the pairing recovers", async () => {
    const { host, dpu } = lab.nodes[0];
    const allreduce = await prepareAllreduce(lab, 16 * MiB);
    await allreduce(() => on(host, "ip link set tmfifo_net0 down"));
    for (const side of [host, dpu]) {
      await expect.poll(async () => (await pairingOf(side)).state, PATIENCE).toBe(PairingState.DEGRADED);
    }
    await allreduce();
    const inNewGroup = await prepareAllreduce(lab, MiB);
    await inNewGroup();
    on(host, "ip link set tmfifo_net0 up");
    await lab.paired();
    await allreduce();
  });
});

test("a DPU pairs at a scoped IPv6 address", async () => {
  const lab = await pairedLab({ config: { pairing: { host: "[fe80::1%tmfifo_net0]:10000" } } });
  for (const { host } of lab.nodes) expect((await pairingOf(host)).pairingAddress).toContain("fe80::2");
  const allreduce = await prepareAllreduce(lab, MiB);
  await allreduce();
});

test("two cards in one host each pair over their own tmfifo, and share its ranks", async () => {
  const lab = await pairedLab({ dpusPerNode: [2, 1], link: "tcp" });
  const { host, dpus } = lab.nodes[0];
  const addresses = (await getStatus(host.socket)).pairings.map(({ pairingAddress }) => pairingAddress.split(":")[0]);
  expect(addresses.sort()).toEqual(["192.168.100.2", "192.168.100.6"]);
  const allreduce = await prepareAllreduce(lab, 4 * MiB, 2);
  await allreduce();
  for (const dpu of dpus) expect(counters(dpu, "pf0hpf").received).toBeGreaterThanOrEqual(4 * MiB);
});

test("a DPU agent with default addresses and no tmfifo sends nothing, even with a default route", async () => {
  const lab = await pairedLab({ nodes: 1 });
  const { host, dpu } = lab.nodes[0];
  const sent = () => {
    const lines = on(dpu, "cat /proc/net/snmp").split("\n");
    const counter = (protocol, name) => {
      const [names, values] = lines.filter((line) => line.startsWith(protocol)).map((line) => line.split(" "));
      return Number(values[names.indexOf(name)]);
    };
    return { packets: counter("Ip:", "OutRequests"), connections: counter("Tcp:", "ActiveOpens") };
  };
  await dpu.stop();
  await host.stop();
  // The route leads to the lab's own host, and no further.
  on(dpu, "ip link set tmfifo_net0 down; ip address flush tmfifo_net0; ip route add default via 198.18.0.1");
  const before = sent();
  await dpu.start();
  await sleep(5000);
  expect(sent()).toEqual(before);
  expect(await pairingOf(dpu)).toMatchObject({
    state: PairingState.UNPAIRED,
    reason: expect.stringContaining("192.168.100.1"),
  });

  // The same counters do see it dial, once the link is there.
  on(dpu, "ip address add 192.168.100.2/30 dev tmfifo_net0; ip link set tmfifo_net0 up");
  await host.start();
  await lab.paired();
  expect(sent().connections).toBeGreaterThan(before.connections);
});

describe("offramp lab --netns", () => {
  const namespaceOf = (pid) => {
    try {
      return readlinkSync(`/proc/${pid}/ns/net`);
    } catch {
      return undefined;
    }
  };

  test.each(["SIGINT", "SIGKILL"])("adds nothing to this namespace, and leaves none after %s", async (signal) => {
    const links = readdirSync("/sys/class/net");
    const script = 'echo $$ "$OFFRAMP_LAB"; exec sleep 600';
    const lab = spawn(process.execPath, [CLI, "lab", "--netns", "--", "sh", "-c", script]);
    onTestFinished(() => void lab.kill());
    const [pid, file] = String(await once(lab.stdout, "data"))
      .trim()
      .split(" ");
    const { nodes } = JSON.parse(readFileSync(file, "utf8"));
    expect(namespaceOf(pid)).toBe(namespaceOf(nodes[0].host.pid));
    expect(readdirSync("/sys/class/net")).toEqual(links);

    const children = readFileSync(`/proc/${lab.pid}/task/${lab.pid}/children`, "utf8").trim().split(" ");
    const made = new Set(children.map(namespaceOf).filter((namespace) => namespace !== namespaceOf("self")));
    // Two hosts, two DPUs and the fabric.
    expect(made.size).toBe(5);
    // Held open, or a namespace that another test makes could get the same number.
    const held = children.map((pid) => openSync(`/proc/${pid}/ns/net`, "r"));
    onTestFinished(() => held.forEach((fd) => closeSync(fd)));
    lab.kill(signal);
    await expect.poll(() => readdirSync("/proc").filter((pid) => made.has(namespaceOf(pid))), PATIENCE).toEqual([]);
  });

  test("without the privilege, says so at once", () => {
    const command = ["--bounding-set=-sys_admin,-net_admin", process.execPath, CLI, "lab", "--netns", "--", "true"];
    const { status, stderr } = spawnSync("setpriv", command, { encoding: "utf8", timeout: 60_000 });
    expect(status).toBe(1);
    expect(stderr).toContain("--netns needs root");
  });
});
