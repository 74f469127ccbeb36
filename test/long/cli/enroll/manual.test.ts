// Takes a rack from installed packages to an allreduce with the manual's commands, then renews and removes nodes.
// The tests run in order.
import { afterAll, beforeAll, beforeEach, expect, onTestFailed, test } from "vitest";
import { startRack, type Machine } from "../../../support/rack.js";
import { samples } from "../../../support/samples.js";

/** The manual names node[01-08]. */
const SIZE = 8;
const SLOW = 600_000;
let rack: Awaited<ReturnType<typeof startRack>>;

/** All that a script printed, and its status if that is not 0. */
const tried = (machine: Machine, script: string) => machine.sh(`(${script}) 2>&1 || echo "status $?"`);
const pids = () =>
  Promise.all(rack.nodes.flatMap(({ host, dpu }) => [host, dpu]).map((each) => each.sh("pgrep --uid offramp")));

beforeAll(async () => void (rack = await startRack(SIZE)), SLOW);
afterAll(() => rack?.stop(), SLOW);
beforeEach(() =>
  onTestFailed(async () => {
    for (const machine of [rack.head, rack.nodes[0].host, rack.nodes[0].dpu])
      console.log(await machine.sh("journalctl -n 30 -u 'offramp-*' || true"));
  }),
);

test("a new DPU refuses enrolment from a user of its host, or from the fabric", async () => {
  const { host, dpu } = rack.nodes[0];
  await host.sh("ip address add 192.168.100.1/30 dev tmfifo_net0; ip link set tmfifo_net0 up");
  expect(await tried(host, "bash -c 'cat </dev/tcp/192.168.100.2/10003'")).toContain("only root on the host");
  expect(await tried(rack.head, "bash -c 'cat </dev/tcp/198.18.0.2/10003'")).toContain("Connection refused");
  expect(await dpu.sh("ls -A /etc/offramp/tls")).toBe("");
  await host.sh("ip address flush dev tmfifo_net0; ip link set tmfifo_net0 down");
});

test("the manual's commands take bare nodes to an allreduce", { timeout: SLOW }, async () => {
  const { code } = samples("sh", "operators/install.md").find(({ code }) => code.includes("enroll token"))!;
  expect(code.trim().split("\n").length).toBeLessThanOrEqual(5);
  const printed = await rack.head.sh(`cd /root; exec 2>&1\n${code}\necho "$TOKEN" >token`);
  expect(printed).toMatch(/tested the fabric with \d probes. No problem found.*Passed:/s);
  for (const { name } of rack.nodes) expect(printed).toMatch(new RegExp(`${name}: enrolled, with 1 DPU, .*; paired`));
});

test("from inside their sandboxes, the agents see a port that is down", async () => {
  const { host, dpu } = rack.nodes[1];
  for (const [machine, side] of [
    [host, "host"],
    [dpu, "DPU"],
  ] as const) {
    await machine.sh("ip link set tmfifo_net0 down");
    await expect
      .poll(() => tried(host, "offramp status --check"), { interval: 500 })
      .toContain(`tmfifo_net0 of the ${side} is down`);
    await machine.sh("ip link set tmfifo_net0 up");
  }
});

test("each key is on one machine only, where only root and the agent can read it", async () => {
  const machines = [rack.head, ...rack.nodes.flatMap(({ host, dpu }) => [host, dpu])];
  const list = "for key in $(grep -rl 'PRIVATE KEY' /etc/offramp); do stat -c '%n %U:%G %a' $key; done | sort";
  const [head, ...others] = await Promise.all(machines.map((machine) => machine.sh(list)));
  expect(head).not.toContain("agent.key");
  expect(new Set(others)).toEqual(new Set(["/etc/offramp/tls/agent.key root:offramp 640"]));
  const keys = await Promise.all(machines.slice(1).map((machine) => machine.sh("cat /etc/offramp/tls/agent.key")));
  expect(new Set(keys).size).toBe(2 * SIZE);
  expect(await rack.nodes[0].host.sh("cat /etc/udev/rules.d/*offramp*")).toContain("192.168.100.1/30");
  expect(await rack.nodes[0].host.sh("offramp status")).toContain("node01-dpu");
});

test("enrolling again changes nothing, and renewing changes both keys; neither restarts an agent", async () => {
  const { host, dpu } = rack.nodes[0];
  const keys = () => Promise.all([host, dpu].map((machine) => machine.sh("cat /etc/offramp/tls/agent.key")));
  const [agents, before] = [await pids(), await keys()];
  expect(await tried(rack.head, "ssh node01 offramp enroll $(cat /root/token)")).toMatch(
    /^node01: unchanged, .*paired \(tcp\)$/,
  );
  expect(await keys()).toEqual(before);
  expect(await tried(host, "offramp enroll renew")).toMatch(/^node01: renewed, with 1 DPU, .*paired \(tcp\)$/);
  expect((await keys()).filter((key) => before.includes(key))).toEqual([]);
  expect(await pids()).toEqual(agents);
});

test("a removed node is refused by every other host and DPU, and comes back only with a new token", async () => {
  const [{ host: removed }, { host, dpu }] = rack.nodes;
  const ask = (ip: string) => tried(removed, `offramp status --hosts ${ip}`);
  expect(await ask("198.18.1.2")).not.toContain("status 1");
  expect(await tried(rack.head, "offramp enroll remove node01")).toMatch(
    /denied 4 certificates.\nEvery other host now refuses them/,
  );
  await expect.poll(() => ask("198.18.1.2")).toContain("status 1");
  // The list outlives a restart, without the CA.
  await rack.head.sh("systemctl stop offramp-ca");
  await Promise.all([host.sh("systemctl restart offramp-host"), dpu.sh("systemctl restart offramp-dpu")]);
  for (const ip of ["198.18.1.1", "198.18.1.2"]) expect(await ask(ip)).toContain("status 1");

  const token = await rack.head.sh("offramp enroll token --hosts node01");
  expect(await tried(removed, "offramp enroll renew")).toContain("has removed it");
  expect(await tried(rack.head, "ssh node01 offramp enroll $(cat /root/token)")).toContain("has been used for node01");
  expect(await tried(removed, `offramp enroll ${token}`)).toMatch(/^node01: enrolled, .*paired \(tcp\)$/);
  expect(await ask("198.18.1.2")).not.toContain("status 1");
});
