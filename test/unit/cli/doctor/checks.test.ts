// Each situation that operators have reported, on a made-up machine. test/unit/cli/doctor/lab.test.ts has real agents.
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { CHECKS, diagnose } from "../../../../cli/doctor/diagnose.js";
import { Tree, type Facts } from "../../../../cli/doctor/facts.js";
import { writeHostTree } from "../../../../cli/lab/pci-tree.js";
import { TMFIFO_WARNING } from "../../../../core/api/pairing.js";
import { loadConfig } from "../../../../core/platform/config/config.js";
import { detectFromSysfs } from "../../../../core/platform/pci/detect.js";
import { AgentStatus, Pairing, PairingState } from "../../../../common/api.js";
import { PROTOCOL_VERSION, VERSION } from "../../../../common/versions.js";
import { useFolder } from "../../../support/cli.js";

const folder = useFolder();
const DAY_MS = 86_400_000;

const status = (name, ip, { mtu = 1500, load = {}, ...rest } = {}) =>
  AgentStatus.fromPartial({
    name,
    version: VERSION,
    protocol: PROTOCOL_VERSION,
    certificateExpiresMs: Date.now() + 300 * DAY_MS,
    load: { clockMs: Date.now(), ports: [{ name: `${name}-port`, ip, prefix: 24, mtu }], ...load },
    ...rest,
  });
const dpu = (changes = {}) => status("bf", "10.0.0.2", changes);
const paired = (changes = {}) =>
  Pairing.fromPartial({
    state: PairingState.PAIRED,
    peer: dpu(),
    link: "tcp",
    pairingAddress: "192.168.100.2",
    dataAddress: "10.0.0.2",
    ...changes,
  });
const unpaired = (reason, changes = {}) =>
  paired({ state: PairingState.UNPAIRED, reason, dataAddress: "", ...changes });
const address = (name, ip) => ({ interface: name, ip, prefix: 30 });
const meminfo = (availableKiB, hugeKiB) =>
  `MemTotal: 8388608 kB\nMemAvailable: ${availableKiB} kB\nHugetlb: ${hugeKiB} kB\n`;

/** A healthy host but for `changes`. A file given as null is left out. */
function host({ files = {}, cardCount = 1, ...changes }: any = {}): Facts {
  const root = mkdtempSync(join(folder, "machine-"));
  const tree = {
    "offramp.toml": "",
    "dev/null": "",
    "dev/rshim0/misc": "DISPLAY_LEVEL   0 (0:basic, 1:advanced, 2:log)\nBF_MODE         DPU mode\n",
    "proc/812/comm": "rshim\n",
    "proc/meminfo": meminfo(6_000_000, 0),
    "sys/module/cuse/refcnt": "1\n",
    "sys/bus/pci/devices/0000:03:00.0/net/ens1f0/mtu": "1500\n",
    "sys/bus/pci/devices/0000:04:00.0/net/ens2f0/mtu": cardCount > 1 ? "1500\n" : null,
    ...files,
  };
  writeHostTree(join(root, "sys"), cardCount);
  for (const [path, text] of Object.entries<string | null>(tree)) {
    if (text === null) continue;
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  return {
    side: "host",
    config: loadConfig(join(root, "offramp.toml")),
    findings: [],
    cards: detectFromSysfs(join(root, "sys")).cards,
    agent: status("server", "10.0.0.1"),
    pairings: [paired()],
    limits: [{ name: "open_files", user: "", used: 30, limit: 131072 }],
    interfaces: ["lo", "tmfifo_net0"],
    addresses: [address("tmfifo_net0", "192.168.100.1")],
    tree: new Tree(join(root, "sys")),
    ...changes,
  };
}

const noTmfifo = { pairings: [], interfaces: ["lo"], addresses: [] };
const noDevice = { "dev/rshim0/misc": null };
const twoCards = { cardCount: 2, interfaces: ["tmfifo_net0", "tmfifo_net1"], files: { "dev/rshim1/misc": "" } };
const down = { agent: undefined, limits: undefined, pairings: [], agentError: "cannot reach the agent" };
const finding = (key, message) => [{ severity: "error", key, message, code: "INVALID_ARGUMENT" }];
const probe = "the tcp data link failed its test: it has been silent for 6 s";

// prettier-ignore
test.each([
  ["no cuse", { ...noTmfifo, files: { ...noDevice, "sys/module/cuse/refcnt": null } }, "failure rshim", /modprobe cuse/],
  ["no rshim", { ...noTmfifo, files: { ...noDevice, "proc/812/comm": null } }, "failure rshim", /not running/],
  ["the BMC owns rshim", { ...noTmfifo, files: noDevice }, "failure rshim", /BMC.*pairing\.host/],
  ["devices, but no tmfifo", noTmfifo, "failure tmfifo", /0 tmfifo interfaces for 1 card/],
  ["NIC mode", { pairings: [], files: { "dev/rshim0/misc": "BF_MODE   NIC mode\n" } }, "failure mode", /NIC mode/],
  ["a silent card", { pairings: [] }, "failure pairing", /no agent has registered from 1 of 1/],
  ["no address", { pairings: [], addresses: [address("tmfifo_net0", "fe80::21a:caff:feff:ff02%tmfifo_net0")] },
    "failure tmfifo-address", /192\.168\.100\.1\/30 dev tmfifo_net0/],
  ["the address vanishes", { addresses: [], pairings: [paired({ state: PairingState.DEGRADED })] },
    "warning tmfifo-address", /offramp enroll.*90-offramp-tmfifo\.rules.*NetworkManager/],
  ["a second card has no address", twoCards, "failure tmfifo-address", /100\.5\/30 dev tmfifo_net1.*pairing\.host/],
  ["two cards have one address", { ...twoCards, addresses: twoCards.interfaces.map((name) => address(name, "192.168.100.1")) },
    "failure tmfifo-address", /tmfifo_net1 has 192\.168\.100\.1, and so has.*rshim\.conf.*PEER_MAC/],
  ["a DPU has no tmfifo", { ...noTmfifo, side: "dpu", pairings: [unpaired("no interface")] }, "failure tmfifo", /mlxbf_tmfifo/],
  ["the DPU reboots", { pairings: [unpaired("its data link is down: silent")] }, "failure pairing", /is down: silent.*rebooting/],
  ["flash recovery", { pairings: [], cards: [{ generation: 2, address: "0000:03", usable: false }] }, "failure card", /firmware/],
  ["data over tmfifo", { pairings: [paired({ warnings: [TMFIFO_WARNING] })] }, "warning data-link", /crossing tmfifo/],
  ["no network device", { pairings: [paired({ warnings: [TMFIFO_WARNING] })], files: { "sys/bus/pci/devices/0000:03:00.0/net/ens1f0/mtu": null } },
    "warning port", /0000:03 has no network device/],
  ["MTUs differ", { pairings: [paired({ peer: dpu({ mtu: 9000 }) })] }, "warning mtu", /1500 on server-port.*9000 on bf-port/],
  ["MTUs differ, and the test fails", { pairings: [unpaired(probe, { peer: dpu({ mtu: 9000 }) })] }, "failure mtu", /1500.*9000/],
  ["the test fails", { pairings: [unpaired(probe)] }, "failure pairing", /port 10001.*pf0hpf/],
  ["hugepages", { files: { "proc/meminfo": meminfo(102_400, 7_340_032) } }, "warning memory", /100 MiB.*6 MiB.*7 GiB of 8 GiB.*nr_hugepages/],
  ["no memory", { files: { "proc/meminfo": meminfo(1024, 0) } }, "failure memory", /free some/],
  ["a full DPU", { pairings: [paired({ peer: dpu({ load: { memoryAvailableBytes: 2 ** 26 } }) })] }, "warning memory", /on bf, 64 MiB/],
  ["a DPU too full for its staging", { pairings: [paired({ peer: dpu({ load: { memoryAvailableBytes: 2 ** 28 } }) })] }, "warning memory", /on bf, 256 MiB.*take 256 MiB/],
  ["the agent is down", down, "failure agent", /systemctl restart offramp-host/],
  ["bad settings", { ...down, findings: finding("socket", "socket is long; shorten it") }, "failure config", /shorten it/],
  ["a clock before the certificate", { ...down, findings: finding("tls.cert", "is valid from 2020; set the clock") }, "failure certificates", /clock/],
  ["a certificate runs out", { pairings: [paired({ peer: dpu({ certificateExpiresMs: Date.now() + DAY_MS }) })] }, "warning certificates", /^bf.*renew/],
  ["a certificate has run out", { pairings: [unpaired("gone", { peer: dpu({ certificateExpiresMs: 1 }) })] }, "failure certificates", /expired on 1970/],
  ["clock skew", { pairings: [paired({ peer: dpu({ load: { clockMs: Date.now() - 400 * DAY_MS } }) })] }, "warning clocks", /400 days behind/],
  ["releases differ", { pairings: [paired({ peer: dpu({ version: "9.9.9" }) })] }, "warning versions", /bf runs 9\.9\.9/],
  ["protocols differ", { pairings: [unpaired("bf speaks protocol 7; upgrade")] }, "failure versions", /protocol 7/],
  ["few descriptors", { limits: [{ name: "open_files", user: "", used: 30, limit: 1024 }] }, "warning open-files", /LimitNOFILE/],
])("%s is one finding, with its remedy", (_, changes, expected, words) => {
  const results = diagnose(host(changes));
  expect(results.filter(({ remedy }) => remedy).map(({ state, id }) => `${state} ${id}`)).toEqual([expected]);
  expect(`${results[0].summary} ${results[0].remedy}`).toMatch(words);
});

// prettier-ignore
test.each([
  ["the usual wiring", {}],
  ["pairing over the data link", { ...noTmfifo, files: noDevice, pairings: [paired({ pairingAddress: "10.0.0.2" })] }],
  ["scoped IPv6", { addresses: [address("tmfifo_net0", "fe80::1%tmfifo_net0")], pairings: [paired({ pairingAddress: "fe80::2%tmfifo_net0" })] }],
  ["two cards on a bridge", { ...twoCards, pairings: [paired(), paired()], addresses: [address("br0", "192.168.100.1")],
    files: Object.fromEntries(twoCards.interfaces.map((name) => [`sys/class/net/${name}/master/uevent`, "INTERFACE=br0\n"])) }],
  ["a key that only root can read", { findings: finding("tls.key", "tls.key (k) cannot be read by uid 1000; see docs") }],
])("%s is no fault", (_, changes) => {
  expect(diagnose(host(changes)).filter(({ state }) => state !== "ok")).toEqual([]);
});

test("a symptom of another fault is not checked, and names its cause", () => {
  const results = diagnose(host({ ...noTmfifo, files: noDevice }));
  for (const id of ["tmfifo", "pairing"])
    expect(results).toContainEqual({ id, state: "not checked", summary: "see rshim" });
});

test("a fault hides only what it can cause", () => {
  const results = diagnose(host({ pairings: [paired({ state: PairingState.DEGRADED, peer: dpu({ mtu: 9000 }) })] }));
  expect(results.filter(({ remedy }) => remedy).map(({ id }) => id)).toEqual(["mtu", "pairing"]);
});

test("a fall back from RDMA is a warning where there is a device, unless a setting asked for it", () => {
  const files = { "sys/class/infiniband/mlx5_0/uevent": "" };
  const assessment = (whyNotRdma: string, changes = {}) =>
    diagnose(host({ pairings: [paired({ whyNotRdma })], ...changes })).find(({ id }) => id === "rdma");
  const why = "on the DPU, there is no RDMA device";
  expect(assessment(why, { files })).toMatchObject({ state: "warning", summary: `tcp to bf, because ${why}` });
  expect(assessment(why)).toMatchObject({ state: "ok", summary: `tcp to bf, because ${why}` });
  expect(assessment("pairing.link is tcp on the DPU", { files })).toMatchObject({ state: "ok" });
  expect(assessment("", { files })).toMatchObject({ state: "ok", summary: "tcp to bf; RDMA devices: mlx5_0" });
});

test("a memlock limit is a warning only when RDMA is in use", () => {
  const limits = [
    { name: "open_files", used: 50, limit: 131072 },
    { name: "locked_bytes", used: 0, limit: 2 ** 23 },
  ];
  const state = (link: string) =>
    diagnose(host({ limits, pairings: [paired({ link })] })).find(({ id }) => id === "memlock")!.state;
  expect([state("tcp"), state("rdma")]).toEqual(["ok", "warning"]);
});

test("the manual names every check", () => {
  const manual = readFileSync(new URL("../../../../docs/operators/troubleshooting.md", import.meta.url), "utf8");
  for (const { id } of CHECKS) expect(manual).toContain(`\`${id}\``);
});
