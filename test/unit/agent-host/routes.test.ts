import { describe, expect, test, vi } from "vitest";
import { TrialSchedule, leftForRdma, rankRoutes, trialsFor } from "../../../agent-dpu/routes.js";
import { dataAddresses } from "../../../agent-host/pairing-service.js";
import { addressesFor } from "../../../core/platform/network/interfaces.js";

// A DPU, worst first: each interface's address, and its files in /sys/class/net. The host is at .1 of each subnet.
const PORTS: Record<string, [string, Record<string, string>]> = vi.hoisted(() => ({
  docker0: ["172.17.0.1/16", { speed: "10000" }],
  tmfifo_net0: ["192.168.100.2/30", { device: "", speed: "-1" }],
  oob_net0: ["10.0.0.2/24", { device: "", speed: "1000" }],
  veth0: ["10.1.0.2/24", { speed: "400000" }],
  plain: ["10.2.0.2/24", { device: "", speed: "25000" }],
  roce: ["10.3.0.2/24", { device: "", speed: "25000", "device/infiniband": "" }],
  vlan7: ["10.4.0.2/24", { lower_p1: "" }],
  p1: ["fe80::1/64", { device: "", speed: "200000" }],
}));

vi.mock("node:os", async (original) => ({
  ...(await original()),
  networkInterfaces: () =>
    Object.fromEntries(Object.entries(PORTS).map(([name, [cidr]]) => [name, [{ address: cidr.split("/")[0], cidr }]])),
}));
vi.mock("node:fs", async (original) => {
  const fs: any = await original();
  const inSysfs = (real, made) => (path, options) => {
    const [, name, file] = /^\/sys\/class\/net\/(\w+)\/?(.*)/.exec(String(path)) ?? [];
    return name ? made(PORTS[name][1], file) : real(path, options);
  };
  return {
    ...fs,
    readdirSync: inSysfs(fs.readdirSync, Object.keys),
    existsSync: inSysfs(fs.existsSync, (files, file) => file in files),
    readFileSync: inSysfs(fs.readFileSync, (files, file) => files[file]),
  };
});

const [DOCKER, TMFIFO] = ["172.17.0.1", "192.168.100.1"];
const [OOB, VETH, PLAIN, ROCE, VLAN] = [0, 1, 2, 3, 4].map((subnet) => `10.${subnet}.0.1`);
const routes = (all: string[], onFabric: string[] = [], own: string[] = []) =>
  rankRoutes({ all, onFabric }, own, TMFIFO);
const hosts = (list: { host: string }[]) => list.map(({ host }) => host);

test("auto advertises the fastest hardware, and the management port after any data port", () => {
  expect(addressesFor("network.fabric", "auto")).toEqual([
    ...[4, 3, 2, 1, 0].map((subnet) => `10.${subnet}.0.2`),
    DOCKER,
  ]);
});

test("a host offers what network.fabric names first, unless pairing.data is set", () => {
  const offer = (data: string) =>
    dataAddresses({ network: { listen: "*", fabric: "10.2.0.0/16" }, pairing: { data } } as any);
  expect(offer("auto").onFabric).toEqual(["10.2.0.2"]);
  expect(offer("auto").all.slice(0, 2)).toEqual(["10.2.0.2", "10.4.0.2"]);
  expect(offer("10.3.0.0/16")).toEqual({ all: ["10.3.0.2"], onFabric: [] });
});

describe("a DPU ranks its host's addresses", () => {
  test.each([
    [
      "by its own ports",
      routes([DOCKER, OOB, VETH, PLAIN, ROCE, VLAN, "10.9.0.1", "junk"]),
      [VLAN, ROCE, PLAIN, VETH, OOB],
    ],
    ["by the host's fabric before speed", routes([VLAN, PLAIN], [PLAIN]), [PLAIN, VLAN]],
    ["by its own fabric before speed", routes([VLAN, PLAIN], [], ["10.2.0.2"]), [PLAIN, VLAN]],
    ["with oob_net last, even if it is the fabric", routes([OOB, VETH], [OOB]), [VETH, OOB]],
    ["with tmfifo only when nothing else is shared", routes([DOCKER, "10.9.0.1"]), [TMFIFO]],
  ])("%s", (_, ranked, expected) => expect(hosts(ranked)).toEqual(expected));

  test.each([
    [[], [VLAN, ROCE, OOB]],
    [[VLAN], [ROCE]],
    [[VLAN, ROCE], []],
    [[OOB], [VLAN, ROCE]],
  ])("after RDMA has failed on %j, it is tried on %j", (failed, left) => {
    expect(hosts(leftForRdma(routes([OOB, ROCE, VLAN]), new Map(failed.map((host) => [host, ""]))))).toEqual(left);
  });
});

describe("later trials", () => {
  const trials = (current: string, wantsRdma: boolean) => trialsFor(routes([OOB, ROCE, VLAN]), current, wantsRdma);

  test.each([
    [VLAN, false, []],
    [VLAN, true, [`rdma ${VLAN}`, `rdma ${ROCE}`]],
    [TMFIFO, false, [VLAN, ROCE, OOB]],
    [OOB, true, [`rdma ${VLAN}`, `rdma ${ROCE}`, VLAN, ROCE, `rdma ${OOB}`]],
  ])("from %s, wanting RDMA: %s", (current, wantsRdma, expected) => {
    expect(trials(current, wantsRdma).map(({ route, rdma }) => `${rdma ? "rdma " : ""}${route.host}`)).toEqual(
      expected,
    );
  });

  test("go in turn, wait longer after each failed round, and start again when the ports change", () => {
    const schedule = new TrialSchedule();
    const tried: string[] = [];
    for (let seconds = 0; seconds <= 100; seconds += 10) {
      const trial = schedule.due(trials(VLAN, true), 1000 * seconds);
      if (!trial) continue;
      tried.push(`${seconds} ${trial.route.host}`);
      schedule.failed(trial, 1000 * seconds);
    }
    expect(tried).toEqual([0, 30, 80].flatMap((at) => [`${at} ${VLAN}`, `${at + 10} ${ROCE}`]));
    expect(schedule.due(trials(OOB, false), 100_000)).toMatchObject({ route: { host: VLAN }, rdma: false });
  });
});
