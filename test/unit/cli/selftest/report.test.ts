import { expect, test, vi } from "vitest";
import { Aliases } from "../../../../cli/selftest/aliases.js";
import { figuresOf, verdictOf } from "../../../../cli/selftest/figures.js";
import { buildReport } from "../../../../cli/selftest/report.js";
import { GetStatusResponse } from "../../../../common/api.js";
import { SelftestSample } from "../../../../common/agents/internal.js";

const SECRETS = [
  "Zebra07.hpc.acme.example refused, as did zebra07-bf and ZEBRA07:10000",
  "connect ECONNREFUSED 10.77.1.9:10000, [fd77:aa::9]:10000, addr:fd77::8 and ipv4:10.77.1.9:1",
  'user carol may not join group "moonshot" of job "job-4711"; ask erin@zebra07 or dave',
  "cannot use /home/carol/tls/user.key or ~/carol/x: the DPU of giraffe3 is at okapi:10000 or lemur.acme.example",
  "-----BEGIN PRIVATE KEY-----\nMIGHAgEAsecret\n-----END PRIVATE KEY----- token 9f86d081884c7d659a2feaa0c55ad015",
  "its MAC is 0c:42:a1:77:88:99, and its id 123e4567-e89b-12d3-a456-426614174000",
].join(". ");
const PLANTED =
  /zebra|acme|10\.77|fd77|carol|dave|erin|moonshot|4711|giraffe|okapi|lemur|secret|9f86d|0c:?42|123e4567|stored|newfield/i;

test("no planted name, address or secret reaches the report", () => {
  vi.stubEnv("SUDO_USER", "dave");
  const agent = (name, ip) => ({
    name,
    node: "zebra07",
    id: "stored",
    bootId: "stored",
    address: `${ip}:10000`,
    evidence: [SECRETS],
    inventory: { kernel: "5.15.0.1-zebra07", os: "Ubuntu 22.04" },
    load: {
      ports: [{ name: "enx0c42a1778899", ip, prefix: 24, mtu: 9000 }],
      fabric: [{ link: "tcp", whyNotRdma: SECRETS }],
      pool: {},
    },
  });
  const texts = { reason: SECRETS, whyNotRdma: SECRETS, warnings: [SECRETS], dataAddress: "10.77.1.10" };
  const status = GetStatusResponse.fromPartial({
    agent: agent("zebra07.hpc.acme.example", "10.77.1.9"),
    pairings: [{ ...texts, peer: agent("zebra07-bf", "fd77:aa::9") }],
  });
  Object.assign(status.agent!, { newField: "newfield" });
  const node = (name, status?) => ({ name, target: { name }, status, whyNotDirect: [SECRETS] });
  const nodes = [node("zebra07", status), node("zebra08:10002")];
  const faults = [
    { nodes, code: "UNAVAILABLE", message: SECRETS },
    { nodes: [nodes[1]], code: "UNAVAILABLE", message: "zebra08 lost zebra07-bf at 10.77.1.9" },
  ];
  const report = buildReport({ nodes, faults, checks: [], samples: [] }, new Date(0), 60);
  vi.unstubAllEnvs();

  expect(JSON.stringify(report)).not.toMatch(PLANTED);
  expect(report.errors[1]).toMatchObject({ nodes: ["node#2"], message: "node#2 lost node#1-dpu#1 at ip#1" });
  expect(report.nodes[0].host).toMatchObject({ kernel: "5.15.0.1-node#1", ports: [{ ip: "ip#1", mtu: 9000 }] });
});

test.each([
  'rank 3 timed out after 45000 ms at 12:30:05; join with placement "any", or set network.fabric',
  "mlx5_0 at 0000:03:00.0 needs libibverbs.so; run `offramp certs user root`, or restart offramp-host.service",
  "wrong result on rank 1 from alltoall of 1.5 MiB (pairwise): element 9000 is 3.25, not 2",
])("what a reader of a bug needs is kept: %s", (message) => {
  expect(new Aliases([["n1", "node#1"]]).text(message)).toBe(message);
});

/** The hosts take 1 s, and 1 s of CPU, in every round. */
function verdict(times: number[], cpu: number[]) {
  const sample = (placement, seconds, hostCpuSeconds) =>
    SelftestSample.fromPartial({ call: { placement, memory: "mapped", bytes: 8 }, seconds, hostCpuSeconds });
  const [figures] = figuresOf(times.flatMap((time, round) => [sample("dpu", time, cpu[round]), sample("host", 1, 1)]));
  return `${figures.seconds.ratio?.toFixed(2)}: ${verdictOf(figures)}`;
}

test("a gain or a loss is claimed only if every round shows it", () => {
  expect(verdict([0.5, 0.8, 0.6], [0.1, 0.2, 0.1])).toMatch(/^0.60: .* are faster, and save host CPU$/);
  expect(verdict([2, 3, 1.2], [2, 2, 2])).toMatch(/^2.00: .* are slower, and cost more host CPU$/);
  expect(verdict([0.5, 1.1, 0.5], [0.95, 0.95, 0.95])).toMatch(/no clear change in time, .* no clear change in host/);
  expect(verdict([0.1, 0.1], [0.1, 0.1])).toMatch(/too few rounds/);
});
