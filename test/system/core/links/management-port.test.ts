// A management network that is listed before the fast one on every machine, and the kernel's count of what crosses it.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { getStatus } from "../../../../cli/agent-status.js";
import type { LabAgent } from "../../../../cli/lab/agent.js";
import { startLab, type Lab } from "../../../../cli/lab/lab.js";
import { OOB_FABRIC_WARNING, OOB_WARNING } from "../../../../core/api/pairing.js";
import { joinAll } from "../../../support/cluster.js";

const MiB = 2 ** 20;
const BYTES = 8 * MiB;
const PATIENCE = { timeout: 90_000, interval: 500 };

let lab: Lab;
const machines = () => lab.nodes.flatMap(({ host, dpu }) => [host, dpu!]);
const isDpu = ({ name }: LabAgent) => name.startsWith("dpu");
const managementPort = (machine: LabAgent) => (isDpu(machine) ? "oob_net0" : "eno1");
const fastPort = (machine: LabAgent) => (isDpu(machine) ? "enp3s0f0s0" : "enp3s0f0np0");
const fastIp = ({ address }: LabAgent) => address.split(":")[0];

function on({ enter: [program, ...words] }: LabAgent, script: string) {
  return execFileSync(program, [...words, "sh", "-ec", script], { encoding: "utf8", timeout: 30_000 });
}

beforeAll(async () => {
  lab = await startLab({ netns: true, link: "tcp", config: { network: { fabric: "auto" } } });
  await lab.paired();
  // The switch sits beside the first host. Interfaces are listed by index, so the fast port gets a late one.
  // Only the port that has an address may answer ARP for it, or the counters would miss what the other took.
  const [first] = machines();
  on(first, "ip link add management type bridge; ip link set management arp off up");
  for (const [index, machine] of machines().entries()) {
    const [port, fast] = [managementPort(machine), fastPort(machine)];
    on(first, `ip link add plug${index} type veth peer name ${port} netns ${machine.pid}`);
    on(first, `ip link set plug${index} master management up`);
    on(
      machine,
      `ip address add 198.19.0.${index + 1}/24 dev ${port}; ip link set ${port} up
       ip address flush dev ${fast}; ip link set ${fast} down; ip link set ${fast} name wire up
       ip link add link wire name ${fast} index 900 type macvlan; ip link set ${fast} up
       echo 1 > /proc/sys/net/ipv4/conf/all/arp_ignore`,
    );
  }
  const carriers = () => machines().map((machine) => on(machine, "ip -brief link show up"));
  await vi.waitFor(() => expect(carriers().join()).not.toMatch(/DOWN/), PATIENCE);
});
afterAll(() => lab?.stop());

const giveAddress = (machine: LabAgent) =>
  on(machine, `ip address replace ${fastIp(machine)}/16 dev ${fastPort(machine)}`);

/** The bytes that each machine's ports carry in one allreduce, both ways. */
async function trafficOfAllreduce() {
  const count = (machine: LabAgent, port: string) => {
    const line = new RegExp(`^ *${port}:(.*)`, "m").exec(readFileSync(`/proc/${machine.pid}/net/dev`, "utf8"))![1];
    const fields = line.trim().split(/ +/).map(Number);
    return fields[0] + fields[8];
  };
  const counts = () => machines().map((each) => [count(each, managementPort(each)), count(each, fastPort(each))]);
  const ranks = await joinAll(lab, 2, { rendezvous: "198.19.0.1" });
  const before = counts();
  const play = async ({ client, group, rank }) => {
    const data = (await client.allocate(Int32Array, BYTES / 4)).fill(rank + 1);
    expect((await group.allreduce(data)).executedOn).toBe("dpu");
    expect(data.every((value) => value === 3)).toBe(true);
    await group.leave();
  };
  await Promise.all(ranks.map(play));
  return counts().map(([management, fast], at) => ({
    management: management - before[at][0],
    fast: fast - before[at][1],
  }));
}

async function expectFastPorts() {
  for (const [at, { management, fast }] of (await trafficOfAllreduce()).entries()) {
    expect(management).toBeLessThan(MiB / 4);
    // A DPU carries the buffer to and from its host, and as much again to and from its peer.
    expect(fast).toBeGreaterThan((isDpu(machines()[at]) ? 4 : 2) * BYTES);
  }
}

const warnings = () =>
  Promise.all(machines().map(async ({ socket }) => (await getStatus(socket)).pairings[0].warnings));

test("with only the management port, both sides warn; and once the fast port has an address, data move to it", async () => {
  await expect.poll(warnings, PATIENCE).toEqual(machines().map(() => [OOB_WARNING, OOB_FABRIC_WARNING]));
  await lab.paired();
  for (const { management } of await trafficOfAllreduce()) expect(management).toBeGreaterThan(2 * BYTES);

  const pids = machines().map(({ pid }) => pid);
  machines().forEach(giveAddress);
  await expect.poll(warnings, PATIENCE).toEqual(machines().map(() => []));
  await lab.paired();
  // A job that reuses the old fabric link marks it, and the link then closes between jobs.
  await trafficOfAllreduce();
  const oldLinks = () => machines().map((machine) => on(machine, "ss -Htn src 198.19.0.0/24 sport = :10001"));
  await expect.poll(() => oldLinks().join(""), PATIENCE).toBe("");
  await expectFastPorts();
  expect(machines().map(({ pid }) => pid)).toEqual(pids);
});

test("with the management subnet listed first, the fast port is chosen for the data link and the fabric", async () => {
  await Promise.all(machines().map((machine) => machine.stop()));
  machines().forEach(giveAddress);
  await Promise.all(machines().map((machine) => machine.start()));
  await lab.paired();
  for (const machine of machines()) expect(on(machine, "ip -4 -brief address")).toMatch(/198\.19\..*198\.18\./s);
  expect(await warnings()).toEqual(machines().map(() => []));
  await expectFastPorts();
});
