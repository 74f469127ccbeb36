// `offramp doctor` on real interfaces.
import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { CLI } from "../../../../cli/lab/agent.js";
import { eventually, saying } from "../../../unit/core/groups/failures/support.js";
import { useLab } from "../../../support/cluster.js";
import { must, operate } from "../../../support/operator.js";

const lab = useLab({ netns: true, nodes: 2, link: "tcp" });

function on(machine, ...command: string[]) {
  const [program, ...args] = [...machine.enter, ...command];
  return spawnSync(program, args, { encoding: "utf8", timeout: 30_000 });
}

function doctor(machine) {
  const { status, stdout } = on(machine, process.execPath, CLI, "doctor", "--json", "--config", machine.config);
  return { status, faults: JSON.parse(stdout).checks.filter(({ remedy }) => remedy) };
}

test("from another node, names a DPU that is off the fabric, and the line that it prints cures it", async () => {
  const { host, dpu } = lab().nodes[1];
  const rack = await operate(lab());
  await must(dpu, "ip link set dev p0 down");
  const finding = await rack.finds({ state: "failure", id: "fabric", nodes: "node1" });
  expect(doctor(host)).toMatchObject({ status: 2, faults: [{ id: "fabric", summary: finding.summary }] });
  await rack.cure(finding);
});

test("finds an MTU mismatch from either end, and a tmfifo address that has vanished", async () => {
  const { host, dpu } = lab().nodes[0];
  const ip = (words: string) => expect(on(host, "ip", ...words.split(" ")).status).toBe(0);
  for (const machine of [host, dpu]) expect(doctor(machine)).toEqual({ status: 0, faults: [] });

  ip("link set dev enp3s0f0np0 mtu 1400");
  const mismatch = (summary) => ({ status: 1, faults: [{ id: "mtu", summary: saying(summary) }] });
  await eventually(() => expect(doctor(dpu)).toMatchObject(mismatch("1500 on enp3s0f0s0 of dpu0, and 1400 on")), 2000);
  expect(doctor(host)).toMatchObject(mismatch("1400 on enp3s0f0np0 of host0, and 1500 on"));

  ip("address del 192.168.100.1/30 dev tmfifo_net0");
  expect(doctor(host)).toMatchObject({
    status: 1,
    faults: [
      { id: "tmfifo-address", remedy: saying("ip address replace 192.168.100.1/30 dev tmfifo_net0") },
      { id: "mtu" },
    ],
  });
});
