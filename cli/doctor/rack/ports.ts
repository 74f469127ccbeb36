// Checks of the ports between a host, its DPU and the fabric, and of tmfifo.
import { isOob, isIpAddress, isLoopback } from "../../../core/platform/network/interfaces.js";
import { PairingState, type NetworkInterface } from "../../../common/api.js";
import { failure, on, sh, sideName, warning, type Fault, type Remedy } from "./fault.js";
import { fabricIpOf, holderOf, interfacesOf, isRoutable, isTmfifo, portTowards, works } from "./readings.js";
import type { Card, Machine } from "./readings.js";

/** Heartbeats come every second. */
export const STALE_SECONDS = 5;

export interface Hop {
  readonly machine: Machine;
  readonly port: NetworkInterface;
}

/** The interfaces that a card's traffic crosses. `ends` hold addresses, and the others only forward. */
export interface Paths {
  /** From the DPU's own port out to the switch. */
  readonly fabric: Hop[];
  /** From the card's switch to the host. */
  readonly toHost: Hop[];
  readonly ends: Hop[];
}

const isOwnPort = ({ name }: NetworkInterface): boolean => /^enp\d+s0f\ds0$/.test(name);
const named = (machine: Machine, name: string): NetworkInterface | undefined =>
  interfacesOf(machine).find((port) => port.name === name);
const hops = (machine: Machine | undefined, ...ports: (NetworkInterface | undefined)[]): Hop[] =>
  ports.flatMap((port) => (machine && port ? { machine, port } : []));

/** A cache, since every check needs the paths and comparing subnets is slow. */
const known = new WeakMap<Card, Paths>();

export function pathsOf(card: Card): Paths {
  if (!known.has(card)) known.set(card, findPaths(card));
  return known.get(card)!;
}

function findPaths({ host, dpu }: Card): Paths {
  const ip = fabricIpOf(dpu);
  const holder = isRoutable(ip) ? holderOf(dpu, ip) : undefined;
  // If its port goes down, an agent with no fixed address moves to another interface, so look for the port that it
  // left.
  const left = interfacesOf(dpu).find((port) => isOwnPort(port) && !port.carrier && port.addresses.length > 0);
  const own = !holder || isOob(holder.name) ? (left ?? holder) : holder;
  if (!own) return { fabric: [], toHost: [], ends: [] };
  const hostPort = portTowards(host, own === holder ? ip : own.addresses[0]!.ip);
  const ends = [...hops(dpu, own), ...hops(host, hostPort)];
  if (!isOwnPort(own)) return { fabric: hops(dpu, own), toHost: hops(host, hostPort), ends };
  const index = own.name.at(-3)!;
  const uplink = named(dpu, `p${index}`);
  const bond = uplink?.master.startsWith("bond") ? named(dpu, uplink.master) : undefined;
  return {
    fabric: hops(dpu, own, named(dpu, `en3f${index}pf${index}sf0`), bond ?? uplink),
    toHost: hostPort ? [...hops(dpu, named(dpu, `pf${index}hpf`)), ...hops(host, hostPort)] : [],
    ends,
  };
}

const bringUp = ({ machine, port }: Hop): Remedy => on(machine, sh`ip link set dev ${port.name} up`);

export const reset = ({ machine, port: { name } }: Hop): Remedy =>
  on(machine, sh`ip link set dev ${name} down && ip link set dev ${name} up`);

function rejoin({ machine, port }: Hop, bridge: string): Remedy {
  // Every port of Open vSwitch has this master, whichever bridge it is in.
  if (bridge !== "ovs-system") return on(machine, sh`ip link set dev ${port.name} master ${bridge}`);
  return on(machine, sh`ovs-vsctl --may-exist add-port ${port.name.endsWith("1") ? "ovsbr2" : "ovsbr1"} ${port.name}`);
}

/** A port that is down also removes its neighbour's carrier, so down ports are reported first. */
function faultOnPath(id: string, effect: string, path: Hop[], fault = failure): Fault | undefined {
  const say = ({ machine, port }: Hop, what: string): string =>
    `${effect}: ${port.name} of ${sideName(machine)} ${what}`;
  const down = path.filter(({ port }) => !port.up);
  if (down[0]) return fault(id, down[0].machine, say(down[0], "is down"), down.map(bringUp));
  const noCarrier = path.filter(({ port }) => !port.carrier).at(-1);
  return (
    noCarrier &&
    fault(
      id,
      noCarrier.machine,
      say(noCarrier, "has no carrier"),
      [reset(noCarrier)],
      "check the cable and the switch's port",
    )
  );
}

/** True in a lab on loopback. 127.0.0.1 does not count, as an agent also reports that while it has no address. */
function isOnLoopback({ host, dpu, pairing }: Card): boolean {
  const ip = fabricIpOf(host ?? dpu);
  return isLoopback(pairing?.pairingAddress ?? "") || (isLoopback(ip) && ip !== "127.0.0.1");
}

/** Why the DPU cannot reach other nodes, as far as its own ports show. */
export function fabricFault(card: Card): Fault | undefined {
  const { dpu } = card;
  const effect = "the DPU is off the fabric";
  const { fabric } = pathsOf(card);
  if (fabric.length === 0) {
    if (isOnLoopback(card) || interfacesOf(dpu).length === 0) return undefined;
    const advice = "its address belongs in /etc/netplan; see docs/operators/install.md";
    return failure("fabric", dpu, `${effect}: no port of it has a fabric address`, [addressRemedy(card)], advice);
  }
  const [, representor, uplink] = fabric;
  const fault = faultOnPath("fabric", effect, fabric);
  if (fault || !representor?.port.master || !uplink || uplink.port.master) return fault;
  const summary = `${effect}: ${uplink.port.name} of the DPU is in no bridge`;
  return failure("fabric", dpu, summary, [rejoin(uplink, representor.port.master)]);
}

/** The address that the agent last had, with the prefix that its host has on that link. */
function addressRemedy({ host, dpu }: Card): Remedy {
  const ip = fabricIpOf(dpu);
  const port = interfacesOf(dpu).find(isOwnPort);
  const prefix = isRoutable(ip) && portTowards(host, ip)?.addresses.find(({ peer }) => !peer)?.prefix;
  if (!port || !prefix) return on(dpu, "netplan apply");
  return on(dpu, sh`ip address replace ${`${ip}/${prefix}`} dev ${port.name} && ip link set dev ${port.name} up`);
}

/** Where the data link is known to run elsewhere, these ports do not matter. */
export function dataPortFault(card: Card): Fault | undefined {
  const { pairing, dpu } = card;
  const elsewhere = works(pairing) && pairing!.warnings.length === 0 && pairing!.dataAddress !== fabricIpOf(dpu);
  return elsewhere ? undefined : faultOnPath("data-link", "the host cannot reach its DPU's port", pathsOf(card).toHost);
}

/**
 * Whether the port's qdisc can drop packets on purpose. netem may only delay them, so use this only after traffic has
 * failed.
 */
export const isLossy = ({ port }: Hop): boolean => /^(netem|blackhole)$/.test(port.qdisc);

export const lossFault = (id: string, effect: string, { machine, port }: Hop): Fault =>
  failure(id, machine, `${effect}: the qdisc of ${port.name} is ${port.qdisc}`, [
    on(machine, sh`tc qdisc del dev ${port.name} root`),
  ]);

/** Whether the DPU's agent says that its calls to `ip` go unanswered. */
function isUnanswered({ answer }: Card, ip: string): boolean {
  const reason = answer?.status?.pairings[0]?.reason ?? "";
  return reason.replace(/[[\]]/g, "").includes(`${ip}:`) && /no answer in|unreachable|No route/i.test(reason);
}

/** The DPU hears its host over tmfifo, and not over its own port. */
export function droppedDataFault(card: Card): Fault | undefined {
  const { fabric, toHost, ends } = pathsOf(card);
  const [own, host] = ends;
  if (works(card.pairing) || !own) return undefined;
  const effect = "no traffic passes between the DPU's port and its host";
  const lossy = [...fabric.slice(0, 2), ...toHost].find(isLossy);
  if (lossy) return lossFault("fabric", effect, lossy);
  if (!host?.port.addresses.some(({ ip }) => isUnanswered(card, ip))) return undefined;
  const advice =
    "if that does not cure it, check the DPU's bridge, and let network.data_port through the host's firewall";
  return failure("fabric", card.dpu, `${effect}, though both are up`, [reset(own)], advice);
}

export const KEEP_TMFIFO =
  "`offramp enroll` makes the address last: it installs packaging/network/90-offramp-tmfifo.rules, and tells NetworkManager to leave tmfifo_net* alone";

/** The n-th card has the n-th /30. */
function tmfifoOf(machine: Machine, farIp: string): NetworkInterface | undefined {
  const own = interfacesOf(machine).filter(isTmfifo);
  const index = machine.side === "host" ? Number(/^192\.168\.100\.(\d+)$/.exec(farIp)?.[1]) >> 2 : 0;
  const towards = portTowards(machine, farIp);
  return towards ? (isTmfifo(towards) ? towards : undefined) : own.find(({ name }) => name === `tmfifo_net${index}`);
}

/** Without tmfifo calls go on, until either agent restarts. */
export function tmfifoFault(card: Card): Fault | undefined {
  const { host, dpu, pairing, answer, notice } = card;
  // A DPU that has never registered is taken to pair as usual, unless it has been heard on another link.
  if (!pairing && (isOnLoopback(card) || (notice && notice.address !== dpu.address))) return undefined;
  const far = dpu.address ?? pairing?.pairingAddress ?? "";
  const [fault, effect] = works(pairing)
    ? [warning, "tmfifo is down, and a restart of either agent would end the pairing"]
    : [failure, "tmfifo is down"];
  const asked = host ?? dpu;
  const silent = pairing?.state === PairingState.DEGRADED || (works(pairing) && !!answer?.status && isStale(card));
  const usesTmfifo = /^(192\.168\.100\.|fe80:)/.test(far) || (!!tmfifoOf(asked, far) && !!portTowards(asked, far));
  if (!usesTmfifo || interfacesOf(asked).length === 0 || !isIpAddress(far)) {
    const summary = "the pairing link is down, and a restart of either agent would end the pairing";
    return silent ? warning("tmfifo", asked, summary, [on(asked, sh`ping -c 3 ${far}`)]) : undefined;
  }
  const other = far.replace(/\d+$/, (last) => String(Number(last) ^ 3));
  // ssh must reach the DPU by its fabric address, since tmfifo is down.
  const around = host && isRoutable(fabricIpOf(dpu)) ? { ...dpu, address: fabricIpOf(dpu) } : dpu;
  const sides = [
    { machine: asked, ip: other, port: tmfifoOf(asked, far) },
    ...(host && interfacesOf(dpu).length > 0 ? [{ machine: around, ip: far, port: tmfifoOf(dpu, other) }] : []),
  ];
  const restartRshim = (): Remedy[] => (host ? [on(host, "systemctl restart rshim")] : []);
  for (const { machine, ip, port } of sides) {
    if (!port) {
      // Its address is on a bridge.
      if (portTowards(machine, machine === asked ? far : other)) continue;
      const remedies = machine.side === "host" ? restartRshim() : [on(machine, "modprobe mlxbf_tmfifo")];
      const advice = `if it stays away, \`offramp doctor\` on ${sideName(machine)} says why`;
      return fault("tmfifo", machine, `${effect}: ${sideName(machine)} has no interface for it`, remedies, advice);
    }
    const { name, up, addresses } = port;
    const lacking = !far.includes(":") && !addresses.some((own) => !own.ip.includes(":"));
    if (up && !lacking) continue;
    const address = lacking ? sh`ip address replace ${`${ip}/30`} dev ${name} && ` : "";
    const remedy = on(machine, address + sh`ip link set dev ${name} up`);
    const summary = `${effect}: ${name} of ${sideName(machine)} ${up ? "has no address" : "is down"}`;
    return fault("tmfifo", machine, summary, [remedy], machine.side === "host" && lacking ? KEEP_TMFIFO : undefined);
  }
  if (!silent && (works(pairing) || !isUnanswered(card, other))) return undefined;
  const advice = "also let network.port through the host's firewall";
  return fault("tmfifo", asked, `${effect}: its interfaces are up, and nothing crosses it`, restartRshim(), advice);
}

export const isStale = ({ pairing }: Card): boolean => (pairing?.loadAgeSeconds ?? 0) > STALE_SECONDS;
