// On a rack of containers: doctor's remedies, pasted into a real shell with ssh and systemd, and enrolments that are killed.
import { X509Certificate } from "node:crypto";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { CaFolder } from "../../../../cli/certs/folder.js";
import { Side } from "../../../../common/api.js";
import { eventually } from "../../../unit/core/groups/failures/support.js";
import { startRack } from "../../../support/rack.js";
import { sharedRelease } from "../../../support/release.js";

const SLOW = 600_000;
const HOSTS = "'node[01-03]'";
let rack: Awaited<ReturnType<typeof startRack>>;

const findings = async () => JSON.parse(await rack.head.sh(`offramp doctor --json --hosts ${HOSTS} || true`)).findings;
const healthy = () => eventually(async () => expect(await findings()).toEqual([]), 500);

beforeAll(async () => {
  rack = await startRack(3);
  await rack.head.sh(`pdsh -S -R ssh -w ${HOSTS} offramp enroll $(offramp enroll token --hosts ${HOSTS})`);
  const { deb } = await sharedRelease();
  copyFileSync(deb, join(rack.head.root, "root", basename(deb)));
  await healthy();
}, SLOW);
afterAll(() => rack?.stop(), SLOW);

/** As if node02's certificate for that side had been issued long ago. */
async function expire(side: "host" | "dpu") {
  const machine = rack.nodes[1][side];
  const file = join(machine.root, "etc/offramp/tls/agent.pem");
  const present = new X509Certificate(readFileSync(file));
  const folder = new CaFolder(join(rack.head.root, "etc/offramp/ca"));
  const identity = { kind: "agent", side: side === "host" ? Side.HOST : Side.DPU, node: "node02" } as const;
  const expired = await (await folder.open()).certify(identity, present.publicKey, -1);
  folder.record(identity, expired, present);
  writeFileSync(file, expired);
  await machine.sh(`! systemctl restart offramp-${side}`);
}

const on = (side: "host" | "dpu", script: string) => () => rack.nodes[1][side].sh(script);
const OLDER = `sed -i 's/"version": ".*"/"version": "0.0.9"/' /usr/lib/offramp/package.json; systemctl restart offramp-dpu`;

test.for([
  ["a DPU off the fabric", on("dpu", "ip link set p0 down"), "fabric", /off the fabric: p0/],
  ["a stopped DPU agent", on("dpu", "systemctl stop offramp-dpu"), "agent", /DPU's agent is not running/],
  ["tmfifo down", on("host", "ip link set tmfifo_net0 down"), "tmfifo", /tmfifo_net0 of the host is down/],
  ["a DPU's expired certificate", () => expire("dpu"), "certificates", /would not start.*expired on/],
  ["a host's expired certificate", () => expire("host"), "certificates", /host's certificate has expired/],
  ["an MTU mismatch", on("dpu", "ip link set enp3s0f0s0 mtu 9000"), "mtu", /9000 on enp3s0f0s0/],
  ["version skew", on("dpu", OLDER), "versions", /the DPU runs 0.0.9/],
] as const)("doctor names %s, and its remedy cures it", { timeout: SLOW }, async ([, harm, id, summary]) => {
  await harm();
  const [{ paste }] = await eventually(async () => {
    const found = await findings();
    expect(found).toMatchObject([{ id, nodes: "node02", summary: expect.stringMatching(summary) }]);
    return found;
  }, 500);
  writeFileSync(join(rack.head.root, "root/remedy"), paste.join("\n"));
  await rack.head.sh("cd /root; bash -e remedy </dev/null");
  await healthy();
});

test.for(["host", "dpu", "head"] as const)(
  "an enrolment that is killed on the %s at any moment can be run again",
  { timeout: SLOW },
  async (victim) => {
    const { host, dpu } = rack.nodes[2];
    const kill = {
      host: () => host.sh("pkill -KILL --full 'offramp enrol[l]' || true"),
      dpu: () => dpu.sh("systemctl kill --signal KILL 'offramp-enroll@*'"),
      head: () => rack.head.sh("systemctl kill --signal KILL offramp-ca"),
    }[victim];
    let interrupted = 0;
    for (let delayMs = 200; delayMs < 2200; delayMs += 250) {
      const bare =
        "systemctl disable --now offramp-host offramp-dpu; rm -f /etc/offramp/tls/* /etc/offramp/enrolled.toml";
      await Promise.all([host.sh(bare), dpu.sh(bare)]);
      const token = await rack.head.sh("offramp enroll remove node03 >&2; offramp enroll token --hosts node03");
      const first = host.sh(`offramp enroll ${token}`).catch(() => interrupted++);
      await new Promise((resolve) => setTimeout(resolve, delayMs));
      await Promise.all([kill(), first]);
      await rack.head.sh("until ss -ltn | grep -q :10002; do sleep 0.1; done");
      expect(await host.sh(`offramp enroll ${token}`)).toMatch(/with 1 DPU.*; paired/);
    }
    expect(interrupted).toBeGreaterThan(0);
    await healthy();
  },
);
