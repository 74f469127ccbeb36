// `doctor --hosts` on made-up readings. test/long/cli/doctor/rack.test.ts has real agents and real faults.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { OLDEST_PROTOCOL_VERSION, PROTOCOL_VERSION } from "../../../../common/versions.js";
import { diagnoseNodes } from "../../../../cli/doctor/rack/diagnose.js";
import { probeFaults, testFabric } from "../../../../cli/doctor/rack/fabric.js";
import { cardsOf } from "../../../../cli/doctor/rack/readings.js";
import { mergeFaults, formatFindings, pasteable } from "../../../../cli/doctor/rack/report.js";
import { braceHostList, compressHostList } from "../../../../cli/hosts/compress.js";
import { expandHostList } from "../../../../cli/hosts/host-list.js";
import { ONLY_SMALL_PASS } from "../../../../core/links/ping.js";
import { GetStatusResponse, PairingState, Side } from "../../../../common/api.js";
import { useFolder } from "../../../support/cli.js";

const folder = useFolder();
const NOW = Date.now();
const DAY_MS = 86_400_000;
const ELSEWHERE = { names: new Set<string>(), root: true };
const nameOf = (index: number) => `n${String(index).padStart(4, "0")}`;
const port = (name, ip?, prefix = 16) => ({
  name,
  up: true,
  carrier: true,
  mtu: 1500,
  master: ip ? "" : "ovs-system",
  addresses: ip ? [{ ip, prefix }] : [],
});

/** A healthy node, and handles on its parts for a test to damage. */
function node(index: number) {
  const [hostIp, dpuIp] = [1, 2].map((end) => `10.1.${index >> 6}.${4 * (index % 64) + end}`);
  const agent = (side, ip) => ({
    side,
    id: `id-${ip}`,
    bootId: ip,
    name: ip,
    address: `${ip}:10000`,
    version: "1.9.0",
    protocol: PROTOCOL_VERSION,
    oldestProtocol: OLDEST_PROTOCOL_VERSION,
    cards: [{ generation: 2 }],
    certificateExpiresMs: NOW + 300 * DAY_MS,
    load: { clockMs: NOW },
  });
  const dpuPorts = [
    port("tmfifo_net0", "192.168.100.2", 30),
    port("enp3s0f0s0", dpuIp),
    port("en3f0pf0sf0"),
    port("pf0hpf"),
    port("p0"),
  ];
  const pairingAddress = "192.168.100.2";
  const status = GetStatusResponse.fromPartial({
    agent: agent(Side.HOST, hostIp),
    pairings: [
      {
        state: PairingState.PAIRED,
        peer: agent(Side.DPU, dpuIp),
        pairingAddress,
        dataAddress: dpuIp,
        loadAgeSeconds: 0.5,
      },
    ],
    inspection: {
      interfaces: [port("tmfifo_net0", "192.168.100.1", 30), port("ens1f0", hostIp)],
      dpus: [
        {
          id: `id-${dpuIp}`,
          pairingAddress,
          status: {
            agent: agent(Side.DPU, dpuIp),
            pairings: [{}],
            inspection: { interfaces: dpuPorts, packageFormat: "deb" },
          },
        },
      ],
    },
  });
  const [answer] = status.inspection!.dpus;
  const [pairing] = status.pairings;
  const find =
    ({ inspection }) =>
    (name) =>
      inspection.interfaces.find((each) => each.name === name);
  return {
    reading: { name: nameOf(index), local: false, status, clockMs: NOW } as any,
    host: status as any,
    dpu: answer.status as any,
    pairing,
    hostPort: find(status as any),
    dpuPort: find(answer.status as any),
    unpair: (reason = "its data link is down") => Object.assign(pairing, { state: PairingState.UNPAIRED, reason }),
    mute: (error) => Object.assign(answer, { status: undefined, error }),
    notice: (text, exited, address = pairingAddress) =>
      status.inspection!.notices.push({ address, text, exited, ageSeconds: 300 }),
    silence(error) {
      Object.assign(this.reading, {
        status: undefined,
        error: `cannot reach the agent at ${this.reading.name}:10000: ${error}`,
      });
    },
  };
}
const rack = (size: number) => Array.from({ length: size }, (_, index) => node(index));

const examine = (nodes) => diagnoseNodes(nodes.map(({ reading }) => reading));

/** `network` gives the error of a probe between two nodes, by their numbers. */
async function doctor(
  nodes,
  network: (from: number, to: number) => string | false = () => false,
  { faults, engines } = examine(nodes),
) {
  const numberOf = ({ machine }) => Number(machine.reading.name.slice(1));
  const run = async (probes) =>
    probes.map((probe) => ({ ...probe, error: network(numberOf(probe.from), numberOf(probe.to)) || undefined }));
  const probes = await testFabric(engines, run);
  const findings = mergeFaults([...faults, ...probeFaults(probes)]);
  return { findings, probes, text: formatFindings(findings, ELSEWHERE).join("\n") };
}

const REFUSED = "connect ECONNREFUSED 192.168.100.2:10000";
const LOST = "cannot reach the agent at 10.1.0.2:10000: no answer in time";

// prettier-ignore
test.each<[string, (n: ReturnType<typeof node>) => unknown, string, RegExp]>([
  ["an uplink is down", (n) => (n.dpuPort("p0").up = false), "failure fabric", /-J n0002 .* ubuntu@192\.168\.100\.2 sudo ip link set dev p0 up$/],
  ["a cable is out", (n) => (n.dpuPort("p0").carrier = false), "failure fabric", /p0 of the DPU has no carrier[^]*cable/],
  ["an uplink is in no bridge", (n) => (n.dpuPort("p0").master = ""), "failure fabric", /add-port ovsbr1 p0/],
  ["the DPU's port is down, and so its data link", (n) => { n.dpuPort("enp3s0f0s0").up = false; n.unpair(); }, "failure fabric", /enp3s0f0s0 up/],
  ["its agent has moved to the management port", (n) => { Object.assign(n.dpuPort("enp3s0f0s0"), { up: false, carrier: false });
    n.dpu.inspection.interfaces.push(port("oob_net0", "10.9.0.2")); n.dpu.agent.address = "10.9.0.2:10000"; }, "failure fabric", /enp3s0f0s0 up/],
  ["the DPU's port drops all", (n) => { n.unpair(); n.dpu.pairings[0].reason = "cannot reach 10.1.0.9:10001: no answer in 3 s"; }, "failure fabric", /DPU's port and its host[^]*enp3s0f0s0 down/],
  ["a qdisc on it does", (n) => { n.unpair(); n.dpuPort("enp3s0f0s0").qdisc = "netem"; }, "failure fabric", /tc qdisc del dev enp3s0f0s0 root/],
  ["tmfifo drops all", (n) => { n.unpair(); n.dpu.pairings[0].reason = "cannot reach 192.168.100.1:10000: no answer in 3 s"; }, "failure tmfifo", /restart rshim/],
  ["a DPU's agent has stopped", (n) => { n.unpair(); n.mute(REFUSED); }, "failure agent", /sudo systemctl restart offramp-dpu/],
  ["a host's agent has stopped", (n) => n.silence(REFUSED), "failure agent", /ssh n0002 'systemctl restart offramp-host/],
  ["a host is off", (n) => n.silence("no answer in time"), "failure agent", /does not answer/],
  ["a host's certificate has expired", (n) => n.silence("certificate has expired"), "failure certificates", /ssh n0002 offramp enroll renew/],
  ["a DPU's has, while paired", (n) => { n.pairing.peer!.certificateExpiresMs = NOW - 1; n.mute("certificate has expired"); }, "failure certificates", /DPU's certificate expired[^]*ssh n0002 offramp enroll renew/],
  ["a DPU's soon will", (n) => (n.dpu.agent.certificateExpiresMs = NOW + DAY_MS), "warning certificates", /expires on/],
  ["a DPU would not start", (n) => { n.unpair(); n.mute(REFUSED); n.notice("tls.cert (c) expired on 2020-01-01", true); }, "failure certificates", /5 min ago, and said: tls\.cert[^]*enroll renew/],
  ["a DPU's clock is before its certificate", (n) => { n.unpair(); n.mute(REFUSED); n.notice("tls.cert (c) is valid from 2020", true); }, "failure clocks", /date --set @\d+/],
  ["a stranger speaks for a stopped DPU", (n) => { n.unpair(); n.mute(REFUSED); n.notice("bad certificate", true, "10.1.9.9"); }, "failure agent", /is not running/],
  ["a DPU distrusts its host", (n) => { n.host.pairings = []; n.host.inspection.dpus[0].id = ""; n.mute("alert"); n.notice("self-signed certificate in chain", false); }, "failure certificates", /the DPU says: self-signed/],
  ["tmfifo is down", (n) => { n.hostPort("tmfifo_net0").up = false; n.pairing.state = PairingState.DEGRADED; }, "warning tmfifo", /ssh n0002 ip link set dev tmfifo_net0 up/],
  ["tmfifo is down on the DPU", (n) => (n.dpuPort("tmfifo_net0").up = false), "warning tmfifo", /ubuntu@10\.1\.0\.10 sudo ip link/],
  ["tmfifo never had an address", (n) => { n.host.pairings = []; n.host.inspection.dpus = []; n.hostPort("tmfifo_net0").addresses = []; }, "failure tmfifo", /192\.168\.100\.1\/30[^]*90-offramp-tmfifo\.rules/],
  ["rshim has stopped", (n) => n.host.inspection.interfaces.shift(), "warning tmfifo", /systemctl restart rshim/],
  ["rshim is stuck", (n) => (n.pairing.loadAgeSeconds = 9), "warning tmfifo", /nothing crosses it/],
  ["a DPU is frozen", (n) => { n.pairing.loadAgeSeconds = 9; n.mute("no answer in time"); }, "failure stale", /readings are stale/],
  ["a DPU is slow to answer", (n) => n.mute("no answer in time"), "not checked stale", /last heartbeat/],
  ["a host's MTU differs", (n) => (n.hostPort("ens1f0").mtu = 9000), "warning mtu", /ssh n0002 ip link set dev ens1f0 mtu 1500/],
  ["a representor's MTU is small", (n) => (n.dpuPort("en3f0pf0sf0").mtu = 1400), "failure mtu", /en3f0pf0sf0 mtu 1500/],
  ["a DPU is behind", (n) => (n.dpu.agent.version = "1.9.0-rc1"), "warning versions", /dpkg --install.* && systemctl restart offramp-dpu.* < offramp_1\.9\.0_arm64\.deb\n/],
  ["a RHEL host is behind", (n) => { n.host.agent.version = "1.8.0"; n.host.agent.inventory = { architecture: "x64" }; n.host.inspection.packageFormat = "rpm"; }, "warning versions", /rpm --upgrade.*offramp-1\.9\.0-1\.x86_64\.rpm/],
  ["a DPU's protocol is refused", (n) => { Object.assign(n.dpu.agent, { version: "1.0.0", protocol: 4 }); n.unpair("a speaks protocol 5, and b speaks protocol 4"); }, "failure versions", /no protocol in common[^]*dpkg/],
  ["an upgrade awaits a restart", (n) => (n.host.inspection.installedVersion = "1.10.0"), "warning versions", /1\.10\.0 is installed\n +ssh n0002 systemctl restart offramp-host/],
  ["a DPU's clock is slow", (n) => (n.dpu.agent.load.clockMs -= 600_000), "warning clocks", /10 min behind[^]*\+600 seconds/],
  ["a node is draining", (n) => (n.host.agent.load.draining = true), "warning agent", /drain --resume/],
])("when %s, one finding names the node and the remedy", async (_, harm, expected, words) => {
  const nodes = rack(5);
  harm(nodes[2]);
  // A probe of a node that has failed would fail too.
  const { findings, text } = await doctor(nodes, (from, to) => expected.startsWith("failure") && (from === 2 || to === 2) && LOST);
  expect(findings.map(({ state, id, nodes }) => `${state} ${id} ${nodes}`)).toEqual([`${expected} n0002`]);
  expect(text).toMatch(words);
  expect(readFileSync(new URL("../../../../docs/operators/troubleshooting.md", import.meta.url), "utf8")).toContain(`\`${findings[0].id}\``);
});

// prettier-ignore
test.each<[string, (n: ReturnType<typeof node>) => unknown]>([
  ["a notice about a DPU that is paired", (n) => n.notice("tls.cert expired", true)],
  ["a replaced card's record", (n) => n.host.pairings.push({ ...n.pairing, state: PairingState.UNPAIRED, peer: { ...n.pairing.peer, id: "old" } })],
  ["an unused second port", (n) => n.dpu.inspection.interfaces.push({ ...port("p1"), carrier: false })],
  ["a bond with one cable out", (n) => { Object.assign(n.dpuPort("p0"), { master: "bond0", carrier: false }); n.dpu.inspection.interfaces.push(port("bond0")); }],
  ["an uplink with room to spare", (n) => (n.dpuPort("p0").mtu = 9216)],
  ["the asker's own clock being wrong", (n) => (n.reading.clockMs += DAY_MS)],
])("%s is no fault", async (_, change) => {
  const nodes = rack(3);
  nodes.forEach(change);
  expect((await doctor(nodes)).findings).toEqual([]);
});

test("ports that cannot be read are no fault, and do not pass for checked", async () => {
  const nodes = rack(3);
  nodes[1].dpu.inspection.interfaces = [];
  expect((await doctor(nodes)).findings).toMatchObject([{ id: "ports", state: "not checked", nodes: "n0001" }]);
});

test("a node that is off the fabric does not blame those that it cannot reach", async () => {
  const [own, ...others] = rack(3);
  own.reading.local = true;
  own.dpuPort("p0").up = false;
  for (const other of others) other.silence("no answer in time");
  expect((await doctor([own, ...others])).findings).toMatchObject([
    { state: "failure", nodes: "n0000" },
    { state: "not checked", nodes: "n[0001-0002]" },
  ]);
});

test("a second card is at fault only if it shows a DPU, and no remedy for it goes to the first", async () => {
  const [plain, stopped, spoofed] = rack(3);
  for (const { host } of [plain, stopped, spoofed]) host.agent.cards.push({ generation: 3 });
  stopped.host.inspection.dpus.push({ id: "", pairingAddress: "192.168.100.6", error: REFUSED });
  stopped.host.inspection.interfaces.push(port("tmfifo_net1", "192.168.100.5", 30));
  spoofed.notice("it would not start", true, "10.1.9.9");
  expect((await doctor([plain, stopped, spoofed])).findings).toMatchObject([
    { state: "failure", nodes: "n0001", remedies: [{ address: "192.168.100.6" }] },
    { state: "not checked", nodes: "n[0000,0002]" },
  ]);
  expect(cardsOf(spoofed.reading).map(({ dpu }) => dpu.address)).toEqual(["192.168.100.2", "192.168.100.6"]);
});

test("a host and its representor may both have a smaller MTU than the fabric", async () => {
  const only = node(0);
  for (const name of ["enp3s0f0s0", "en3f0pf0sf0", "p0"]) only.dpuPort(name).mtu = 9000;
  const others = [1, 2].map(node);
  for (const { host, dpu } of others)
    for (const each of [...host.inspection.interfaces, ...dpu.inspection.interfaces]) each.mtu = 9000;
  for (const nodes of [[only], [only, ...others]])
    expect((await doctor(nodes)).findings).toMatchObject([{ state: "warning", id: "mtu" }]);
});

test("ssh gets a jump host's IPv6 address in brackets", () => {
  const remedy = { node: "[fd00::1]:7000", side: "dpu", address: "192.168.100.2", command: "true" } as const;
  expect(pasteable([remedy], ELSEWHERE)[0]).toContain('ssh -J "[fd00::1]" ');
});

test("releases are ordered by number", async () => {
  const nodes = rack(2);
  nodes[1].host.agent.version = nodes[1].dpu.agent.version = "1.10.0";
  expect((await doctor(nodes)).findings).toMatchObject([{ nodes: "n0000" }, { nodes: "n0000" }]);
});

test("a node with the same version and an older protocol is named for that, and is not probed", async () => {
  const nodes = rack(4);
  const age = ({ host, pairing }) => {
    host.inspection = undefined;
    for (const agent of [host.agent, pairing.peer]) Object.assign(agent, { protocol: 1, oldestProtocol: 1 });
  };
  age(nodes[0]);
  const { findings, text } = await doctor(nodes, (from, to) => (from === 0 || to === 0) && LOST);
  expect(findings).toMatchObject(Array(2).fill({ state: "failure", id: "versions", nodes: "n0000" }));
  expect(text).toMatch(
    new RegExp(`1.9.0 with protocol 1, and .* 1.9.0 with protocol ${PROTOCOL_VERSION}[^]*dpkg --install`),
  );
  nodes.forEach(age);
  expect((await doctor(nodes)).findings).toMatchObject(
    Array(2).fill({ state: "warning", nodes: "n[0000-0003]", summary: expect.stringContaining("this command is") }),
  );
});

test("exactly the nodes that lose traffic are blamed, as long as one probe passes", async () => {
  for (let size = 3; size <= 8; size++) {
    const nodes = rack(size);
    const examined = examine(nodes);
    for (let mask = 1; mask < 2 ** size; mask++) {
      const bad = (index: number) => (mask & (1 << index)) !== 0;
      const { findings, probes } = await doctor(nodes, (from, to) => (bad(from) || bad(to)) && LOST, examined);
      expect(probes.length).toBeLessThanOrEqual(4 * size);
      const blamed = findings.flatMap(({ nodes }) => expandHostList(nodes)).sort();
      const names = nodes.map(({ reading }) => reading.name);
      const anyPassed = probes.some(({ error }) => !error);
      expect(blamed, `${size} nodes, mask ${mask}`).toEqual(anyPassed ? names.filter((_, index) => bad(index)) : names);
    }
  }
});

// prettier-ignore
test.each<[string, number, (from: number, to: number) => string | false, string, RegExp]>([
  ["a firewall that lets nothing in", 5, (_, to) => to === 3 && LOST, "n0003", /no traffic passes/],
  ["a closed data port", 5, (_, to) => to === 3 && "no data connection to x", "n0003", /data_port/],
  ["a black hole", 3, (from, to) => (from === 1 || to === 1) && ONLY_SMALL_PASS, "n0001", /switch's MTU is under 1500/],
  ["a cut between two switches", 6, (from, to) => from < 3 !== to < 3 && LOST, expect.stringMatching(/^n\[/), /some other nodes[^]*ping/],
  ["a fault between the only two", 2, () => LOST, "n[0000-0001]", /either may be at fault/],
])("%s is one finding", async (_, size, network, nodes, words) => {
  const { findings, text } = await doctor(rack(size), network);
  expect(findings).toMatchObject([{ state: "failure", nodes }]);
  expect(text).toMatch(words);
});

test("a thousand nodes take a probe each, and their faults a few lines", async () => {
  const nodes = rack(1000);
  for (const each of [...nodes.slice(100, 500), nodes[777]]) each.dpuPort("p0").up = false;
  for (const each of nodes.slice(900)) each.silence(`connect ECONNREFUSED ${each.reading.name}:10000`);
  const { text, probes } = await doctor(nodes, (from, to) => (from === 600 || to === 600) && LOST);
  expect(probes).toHaveLength(499 + 4);
  expect(text.split("\n").filter((line) => !line.startsWith(" "))).toEqual([
    "FAILURE  fabric  n[0100-0499,0777]: the DPU is off the fabric: p0 of the DPU is down",
    "FAILURE  agent  n[0900-0999]: the host's agent is not running",
    "FAILURE  fabric  n0600: no traffic passes between the DPU and other nodes, though its ports are up",
  ]);
  expect(text).toContain("for n in n{0100..0499} n0777; do ssh -J $n ");
  expect(text.length).toBeLessThan(1200);
});

test("what a node says stays one word, through each shell on the way", async () => {
  const bin = join(folder, "bin");
  mkdirSync(bin);
  const ssh = 'while case $1 in -*) true ;; *) false ;; esac; do shift 2; done; shift; exec sh -c "$*"';
  for (const [name, text] of Object.entries({ ssh, sudo: 'exec "$@"', ip: 'printf "<%s>" "$@"' }))
    writeFileSync(join(bin, name), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  const name = `a b'"$(echo x);\`echo y\`*\\`;
  const nodes = rack(2);
  for (const { hostPort, dpuPort } of nodes)
    for (const each of [hostPort("ens1f0"), dpuPort("enp3s0f0s0")]) Object.assign(each, { name, up: false });
  const remedies = (await doctor(nodes)).findings.flatMap(({ remedies }) => remedies);
  const both = remedies.flatMap((remedy) => [remedy, { ...remedy, side: "host" as const, address: undefined }]);
  for (const root of [true, false]) {
    const script = pasteable(both, { names: new Set(["n0000"]), root }).join("\n");
    const printed = execFileSync("bash", ["-c", script], {
      encoding: "utf8",
      env: { PATH: `${bin}:${process.env.PATH}` },
    });
    expect(printed).toBe(`<link><set><dev><${name}><up>`.repeat(4));
  }
});

test("a compressed list expands to the same names, in Slurm's form and in the shell's", () => {
  const number = fc
    .tuple(fc.integer({ min: 0, max: 110 }), fc.integer({ min: 1, max: 3 }))
    .map(([n, width]) => String(n).padStart(width, "0"));
  const name = fc.oneof(
    fc.constantFrom("login", "n", "fd00::1"),
    fc
      .tuple(fc.constantFrom("n", "r1-n", "10.0.0."), number, fc.constantFrom("", "-ib"))
      .map((parts) => parts.join("")),
  );
  const lists = [
    expandHostList("n[8-11],n[08-11],n[098-101],n[0-2]"),
    ...fc.sample(fc.uniqueArray(name, { minLength: 1, maxLength: 300, size: "max" }), 30),
  ];
  const echoed = execFileSync("bash", ["-c", lists.map((names) => `echo ${braceHostList(names)}`).join("\n")], {
    encoding: "utf8",
  }).split("\n");
  for (const [index, names] of lists.entries()) {
    const sorted = [...new Set(names)].sort();
    expect(expandHostList(compressHostList(names)).sort()).toEqual(sorted);
    expect(echoed[index].split(" ").sort()).toEqual(sorted);
  }
  expect(compressHostList(["n2:7000", "n1:7000", "n10:7000", "login"])).toBe("n[1-2,10]:7000,login");
});
