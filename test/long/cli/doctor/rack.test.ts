// Each fault that `doctor --hosts` should name, made in a namespace lab. Where the remedy needs no systemd, it is pasted.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { getStatus } from "../../../../cli/agent-status.js";
import { createAuthority, writeCredentials } from "../../../../cli/certs/authority.js";
import { CLI } from "../../../../cli/lab/agent.js";
import { loadConfig } from "../../../../core/platform/config/config.js";
import { Side } from "../../../../common/api.js";
import { VERSION, packagePath } from "../../../../common/versions.js";
import { saying } from "../../../unit/core/groups/failures/support.js";
import { joinAll, useLab } from "../../../support/cluster.js";
import { must, on, operate } from "../../../support/operator.js";

const DROP = "pfifo limit 0";
const RENEW = (node) => [{ node, side: "host", command: "offramp enroll renew" }];

function useRack(nodes: number) {
  const lab = useLab({ netns: true, nodes, link: "tcp" });
  let operator: Awaited<ReturnType<typeof operate>>;
  beforeAll(async () => void (operator = await operate(lab())));
  afterEach(() => operator.healthy(), 120_000);
  const fabric = async () => {
    // The switch's namespace is the one that has no agent: that of p0's other end.
    const ours = readdirSync("/proc").filter((pid) => {
      try {
        const parent = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ")[3];
        return parent === String(process.pid) && readFileSync(`/proc/${pid}/net/dev`, "utf8").includes("switch0");
      } catch {
        return false;
      }
    });
    expect(ours).toHaveLength(1);
    return { enter: ["nsenter", `--net=/proc/${ours[0]}/ns/net`] };
  };
  return { lab, rack: () => operator, fabric };
}

describe("four nodes", () => {
  const { lab, rack, fabric } = useRack(4);
  const node = (index: number) => lab().nodes[index];
  const identity = (machine, index) =>
    ({ kind: "agent", side: machine === node(index).host ? Side.HOST : Side.DPU, node: `node${index}` }) as const;
  const install = async (machine, index, days?: number, authority = lab().authority) =>
    writeCredentials(await authority.issue(identity(machine, index), days), loadConfig(machine.config).tls);

  test("a healthy rack has no fault, as its agents start and while a job runs", async () => {
    await Promise.all([node(1).host.stop(), node(1).dpu!.stop()]);
    await node(1).host.start();
    const [report] = await Promise.all([rack().doctor(), node(1).dpu!.start()]);
    expect(report).toEqual({ status: 0, state: "ok", nodes: 4, probes: 4, findings: [] });

    const ranks = await joinAll(lab(), 4);
    const buffers = await Promise.all(ranks.map(({ client }) => client.allocate(Int32Array, 2 ** 20)));
    let asked = false;
    const asking = Promise.all([rack().doctor(), rack().type(`offramp status --check --hosts ${rack().list}`)]).finally(
      () => (asked = true),
    );
    while (!asked) {
      await Promise.all(ranks.map(({ group }, rank) => group.allreduce(buffers[rank].fill(rank))));
      expect(buffers[0].at(-1)).toBe(6);
    }
    expect(await asking).toMatchObject([
      { status: 0, findings: [] },
      { status: 0, stdout: "" },
    ]);
  });

  // prettier-ignore
  test.each([
    ["the uplink is down", "dpu", "ip link set dev p0 down", "failure", "fabric", "off the fabric: p0 of the DPU is down"],
    ["the DPU's own port is down", "dpu", "ip link set dev enp3s0f0s0 down", "failure", "fabric", "enp3s0f0s0 of the DPU is down"],
    ["the uplink has left its bridge", "dpu", "ip link set dev p0 nomaster", "failure", "fabric", "in no bridge"],
    ["the DPU has lost its address", "dpu", "ip address flush dev enp3s0f0s0", "failure", "fabric", "no port of it has a fabric address"],
    ["the uplink drops all", "dpu", "tc qdisc add dev p0 root netem loss 100% || tc qdisc add dev p0 root blackhole", "failure", "fabric", "the qdisc of p0"],
    ["the host's port is down", "host", "ip link set dev enp3s0f0np0 down", "failure", "data-link", "enp3s0f0np0 of the host is down"],
    ["tmfifo is down on the host", "host", "ip link set dev tmfifo_net0 down", "warning", "tmfifo", "tmfifo_net0 of the host is down"],
    ["tmfifo is down on the DPU", "dpu", "ip link set dev tmfifo_net0 down", "warning", "tmfifo", "tmfifo_net0 of the DPU is down"],
    ["tmfifo has lost its address", "host", "ip address flush dev tmfifo_net0", "warning", "tmfifo", "has no address"],
    ["host and DPU differ in MTU", "host", "ip link set dev enp3s0f0np0 mtu 1400", "warning", "mtu", "1400 on enp3s0f0np0 of the host, and 1500 on enp3s0f0s0"],
    ["a DPU's MTU is above its uplink's", "dpu", "ip link set dev enp3s0f0s0 mtu 9000", "failure", "mtu", "9000 on enp3s0f0s0.*1500 on p0"],
    ["an uplink's MTU is small", "dpu", "ip link set dev p0 mtu 1300", "failure", "mtu", "only 1300 on p0"],
  ])("%s", async (_, side, harm, state, id, words) => {
    await must(node(2)[side], harm);
    await rack().cure(await rack().finds({ id, state, nodes: "node2", summary: expect.stringMatching(words) }));
  });

  test("two nodes whose MTU differs from a third's and a fourth's are one finding, with one loop for each port", async () => {
    for (const { host, dpu } of [node(2), node(3)]) {
      await must(host, "ip link set dev enp3s0f0np0 mtu 1400");
      await must(dpu, "ip link set dev enp3s0f0s0 mtu 1400");
    }
    const finding = await rack().finds({ id: "mtu", nodes: "node[2-3]", summary: saying("1500 on other nodes") });
    expect(finding.paste).toEqual([saying("for n in node{2..3}"), saying("for n in node{2..3}")]);
    await rack().cure(finding);
  });

  test("traffic that the switch drops is blamed on that node, and not on its neighbours", async () => {
    await must(await fabric(), `tc qdisc add dev node1p0 root ${DROP}`);
    await rack().finds({ id: "fabric", nodes: "node1", summary: saying("though its ports are up") });
    await must(await fabric(), "tc qdisc del dev node1p0 root");
  });

  test("a switch's port with a small MTU is found, though every node has the same", async () => {
    const setAll = async (mtu: number) => {
      for (const [index, { host, dpu }] of lab().nodes.entries()) {
        await must(dpu, `for port in p0 pf0hpf en3f0pf0sf0 enp3s0f0s0; do ip link set dev $port mtu ${mtu}; done`);
        await must(host, `ip link set dev enp3s0f0np0 mtu ${mtu}`);
        if (index !== 2) await must(await fabric(), `ip link set dev node${index}p0 mtu ${mtu}`);
        // A connection keeps the segment size that it opened with.
        await dpu!.stop();
      }
      await Promise.all(lab().nodes.map(({ dpu }) => dpu!.start()));
      await lab().paired();
    };
    await setAll(9000);
    const { paste } = await rack().finds({
      id: "mtu",
      nodes: "node2",
      summary: saying("a switch's MTU is under 9000"),
    });
    for (const line of paste) expect(await rack().type(line)).toMatchObject({ status: 0 });
    // Traffic passes again, and what is left is that this node differs.
    await rack().finds({ state: "warning", id: "mtu", nodes: "node2" });
    await setAll(1500);
  });

  test("a job of small calls outlives the test of a switch that drops large packets", async () => {
    const ranks = await joinAll(lab(), 4);
    const sums = async () => {
      const buffers = ranks.map((_, rank) => Int32Array.of(rank));
      await Promise.all(ranks.map(({ group }, rank) => group.allreduce(buffers[rank])));
      expect(buffers[0][0]).toBe(6);
    };
    await sums();
    // tbf drops each packet that is larger than its burst. TLS is spared, or the probe would not get as far.
    const port = "dev node2p0";
    const dataPort = loadConfig(node(2).dpu!.config).network.data_port;
    await must(
      await fabric(),
      `set -e; tc qdisc add ${port} root handle 1: htb
      tc class add ${port} parent 1: classid 1:1 htb rate 10gbit
      tc qdisc add ${port} parent 1:1 tbf rate 10gbit burst 1200 limit 1000000
      for end in sport dport; do tc filter add ${port} parent 1: u32 match ip $end ${dataPort} 0xffff flowid 1:1; done`,
    );
    try {
      await rack().finds({ id: "mtu", nodes: "node2", summary: saying("large ones do not") });
      await sums();
    } finally {
      await must(await fabric(), `tc qdisc del ${port} root`);
    }
  });

  test("a stopped agent, on a DPU or a host", async () => {
    await node(1).dpu!.stop();
    const finding = await rack().finds({ id: "agent", nodes: "node1", summary: "the DPU's agent is not running" });
    expect(finding.remedies).toEqual([
      { node: "node1", side: "dpu", address: "192.168.100.2", command: "systemctl restart offramp-dpu" },
    ]);
    await node(1).host.stop();
    await rack().finds({ id: "agent", nodes: "node1", summary: "the host's agent is not running" });
    // This host has never heard of its DPU.
    await node(1).host.start();
    await rack().finds({ id: "agent", nodes: "node1", summary: "the DPU's agent is not running" });
    await node(1).dpu!.start();
  });

  test("a frozen DPU", async () => {
    process.kill(node(1).dpu!.pid, "SIGSTOP");
    // The first answer, as a frozen agent must not pass for a fault of the fabric. The lab's silence limit may have run out.
    const { findings } = await rack()
      .doctor()
      .finally(() => process.kill(node(1).dpu!.pid, "SIGCONT"));
    expect(findings).toMatchObject([{ state: "failure", nodes: "node1", id: expect.stringMatching(/stale|pairing/) }]);
  });

  test.each(["host", "dpu"])("a certificate that expires while the %s's agent runs", async (side) => {
    const machine = node(3)[side];
    await install(machine, 3, 3 / 86_400);
    process.kill(machine.pid, "SIGHUP");
    await rack().finds({
      state: "failure",
      id: "certificates",
      nodes: "node3",
      summary: expect.stringMatching(new RegExp(`${side}.*expired`, "i")),
      remedies: RENEW("node3"),
    });
    await install(machine, 3);
    process.kill(machine.pid, "SIGHUP");
  });

  test("an expired certificate on the node that asks is not blamed on the others", async () => {
    await install(node(0).host, 0, -1);
    const { paste } = await rack().finds({
      id: "certificates",
      nodes: hostname(),
      summary: saying("this command shows"),
    });
    expect(paste).toEqual(["offramp enroll renew"]);
    await install(node(0).host, 0);
  });

  test("a DPU that cannot start or pair says why through its host", async () => {
    const { host, dpu } = node(3);
    await dpu!.stop();
    await install(dpu, 3, -1);
    await expect(dpu!.start()).rejects.toThrow("status 78");
    await rack().finds({
      id: "certificates",
      nodes: "node3",
      summary: expect.stringMatching(/would not start.*expired on/),
      remedies: RENEW("node3"),
    });
    const local = await on(host, `${process.execPath} ${CLI} doctor --config ${host.config}`);
    expect(local).toMatchObject({
      status: 2,
      stdout: expect.stringMatching(/would not start.*expired on.*\n.*offramp enroll renew/),
    });

    await install(dpu, 3, 100, await createAuthority("another"));
    await dpu!.start();
    await rack().finds({
      id: "certificates",
      nodes: "node3",
      summary: expect.stringMatching(/the DPU says: .*certificate/),
      remedies: RENEW("node3"),
    });
    await dpu!.stop();
    await install(dpu, 3);

    const bad = join(lab().folder, "bad.toml");
    writeFileSync(bad, "[network]\nprot = 1\n");
    expect((await on(dpu, `${process.execPath} ${CLI} agent --role dpu --config ${bad}`)).status).toBe(78);
    await rack().finds({
      id: "agent",
      nodes: "node3",
      summary: expect.stringMatching(/would not start.*network\.port/),
    });
    await dpu!.start();
  });

  test("a DPU on an older release", async () => {
    const { dpu } = node(2);
    const old = join(lab().folder, "old");
    mkdirSync(old);
    cpSync(packagePath("dist"), join(old, "dist"), { recursive: true });
    for (const name of ["node_modules", "prebuilds", "core", "clients", "third_party"])
      symlinkSync(packagePath(name), join(old, name));
    const manifest = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
    writeFileSync(join(old, "package.json"), JSON.stringify({ ...manifest, version: "0.0.9" }));
    await dpu!.stop();
    const [program, ...args] = [
      ...dpu!.enter,
      process.execPath,
      join(old, "dist/cli/main.js"),
      "agent",
      "--config",
      dpu!.config,
    ];
    const agent = spawn(program, args, { stdio: "ignore" });
    onTestFinished(() => void agent.kill("SIGKILL"));
    const { paste } = await rack().finds({
      id: "versions",
      state: "warning",
      nodes: "node2",
      summary: saying(`the DPU runs 0.0.9, and the host of node0 runs ${VERSION}`),
    });
    expect(await rack().type(`offramp status --check --hosts ${rack().list}`)).toMatchObject({ status: 0 });

    // This dpkg takes the package for the manifest.
    writeFileSync(join(rack().bin, "dpkg"), `#!/bin/sh\n[ "$1" = --install ] && cp "$2" ${old}/package.json\n`, {
      mode: 0o755,
    });
    // The agent stays as it is, so that an upgrade is left to await its restart.
    writeFileSync(join(rack().bin, "systemctl"), "#!/bin/sh\n", { mode: 0o755 });
    writeFileSync(join(lab().folder, /offramp_\S+deb$/.exec(paste[0])![0]), JSON.stringify(manifest));
    expect(await rack().type(`cd ${lab().folder} && ${paste[0]}`)).toMatchObject({ status: 0 });
    await rack().finds({ id: "versions", nodes: "node2", remedies: [{ command: "systemctl restart offramp-dpu" }] });
    agent.kill("SIGKILL");
    await once(agent, "exit");
    await dpu!.start();
  });

  test("drain --hosts reaches a DPU that has lost tmfifo, and goes on past a node that is down", async () => {
    await must(node(1).host, "ip link set dev tmfifo_net0 down");
    await node(3).host.stop();
    expect(await rack().type(`offramp drain --hosts ${rack().list}`)).toMatchObject({
      status: 1,
      stderr: saying("drained all but node3"),
    });
    expect((await getStatus(node(1).dpu!.socket)).agent!.load!.draining).toBe(true);
    await must(node(1).host, "ip link set dev tmfifo_net0 up");
    await node(3).host.start();
    await rack().finds({ id: "agent", nodes: "node[0-2]", summary: saying("the host and the DPU are draining") });
    expect(await rack().type(`offramp drain --resume --hosts ${rack().list}`)).toMatchObject({ status: 0 });
  });
});

describe("two nodes", () => {
  const { rack, fabric } = useRack(2);

  test("traffic that the switch drops is blamed on both", async () => {
    await must(await fabric(), `tc qdisc add dev node1p0 root ${DROP}`);
    await rack().finds({ id: "fabric", nodes: "node[0-1]", summary: saying("either may be at fault") });
    await must(await fabric(), "tc qdisc del dev node1p0 root");
  });
});
