// A lab network wired like real cards, with a namespace for each host, each DPU and the fabric:
//
//   host                DPU                                       fabric
//   tmfifo_net0 ─ slow ─ tmfifo_net0
//   enp3s0f0np0 ──────── pf0hpf ──────┐
//           enp3s0f0s0 ─ en3f0pf0sf0 ─┴─ ovsbr1 ─ p0 ──────────── switch0
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { OfframpError } from "../../common/errors.js";
import { DEFAULT_PORT } from "../../common/limits.js";
import { Namespace } from "./namespace.js";
import type { Network, AgentNetwork } from "./network.js";

/** rshim moves a few megabytes a second. */
const TMFIFO_SHAPE = "tbf rate 32mbit burst 32kb latency 200ms";
const LINK_UP_TIMEOUT_MS = 10_000;

/** From the range set aside for test networks (RFC 2544). */
const fabricIp = (node: number, machine: number): string => `198.18.${node}.${machine + 1}`;
const hostPort = (card: number): string => `enp${3 + card}s0f0np0`;
const veth = (name: string, peer: string, far: Namespace): string =>
  `link add name ${name} type veth peer name ${peer} netns ${far.pid}`;
/** With ARP on, a bridge would answer for its namespace's addresses, and take the traffic meant for their ports. */
const bridge = (name: string): string[] => [`link add name ${name} type bridge`, `link set dev ${name} arp off up`];
const plug = (name: string, master: string): string => `link set dev ${name} master ${master} up`;
const bringUp = (name: string, ip: string): string[] => [`address add ${ip} dev ${name}`, `link set dev ${name} up`];

function agentNetwork(namespace: Namespace, ip: string, pairing: AgentNetwork["config"]["pairing"] = {}): AgentNetwork {
  return { address: `${ip}:${DEFAULT_PORT}`, enter: namespace.enter, config: { network: { fabric: ip }, pairing } };
}

/** The first card has the real addresses, and each further one the next /30. Returns the host's. */
async function wireTmfifo(host: Namespace, dpu: Namespace, card: number): Promise<string> {
  const ip = (end: number): string => `192.168.100.${4 * card + end}`;
  const configure = async (namespace: Namespace, name: string, end: number): Promise<void> => {
    const scoped = existsSync("/proc/net/if_inet6")
      ? [`link set dev ${name} addrgenmode none`, `address add fe80::${end}/64 dev ${name} nodad`]
      : [];
    await namespace.ip(...scoped, ...bringUp(name, `${ip(end)}/30`));
    // On a kernel without tbf the link is merely fast.
    await namespace.run(["tc", "qdisc", "add", "dev", name, "root", ...TMFIFO_SHAPE.split(" ")]).catch(() => {});
  };
  await host.ip(veth(`tmfifo_net${card}`, "tmfifo_net0", dpu));
  await Promise.all([configure(host, `tmfifo_net${card}`, 1), configure(dpu, "tmfifo_net0", 2)]);
  return ip(1);
}

async function wireCard(
  fabric: Namespace,
  host: Namespace,
  dpu: Namespace,
  node: number,
  card: number,
): Promise<AgentNetwork> {
  const [hostIp, dpuIp, uplink] = [fabricIp(node, 0), fabricIp(node, card + 1), `node${node}p${card}`];
  await dpu.ip(
    ...bridge("ovsbr1"),
    veth("p0", uplink, fabric),
    veth("pf0hpf", hostPort(card), host),
    veth("en3f0pf0sf0", "enp3s0f0s0", dpu),
    ...["p0", "pf0hpf", "en3f0pf0sf0"].map((name) => plug(name, "ovsbr1")),
    ...bringUp("enp3s0f0s0", `${dpuIp}/16`),
  );
  await fabric.ip(plug(uplink, "switch0"));
  // The host reaches the fabric through its first card, and each further card through that card's own port.
  await host.ip(...bringUp(hostPort(card), card === 0 ? `${hostIp}/16` : `${hostIp} peer ${dpuIp}`));
  const tmfifo = await wireTmfifo(host, dpu, card);
  return agentNetwork(dpu, dpuIp, card === 0 ? {} : { host: `${tmfifo}:${DEFAULT_PORT}` });
}

/** The kernel takes up to a second to notice a carrier, and hides the interface from Node until then. */
async function linksUp(namespace: Namespace): Promise<void> {
  const deadline = performance.now() + LINK_UP_TIMEOUT_MS;
  for (;;) {
    const links = await namespace.run(["ip", "-brief", "link", "show", "up"]);
    if (!/^\S+\s+(LOWERLAYER)?DOWN/m.test(links)) return;
    if (performance.now() > deadline) throw new OfframpError("TIMED_OUT", `the lab's links stay down:\n${links}`);
    await sleep(50);
  }
}

/** `cards` has the number of DPUs of each node. */
export async function namespaceNetwork(cards: readonly number[], signal?: AbortSignal): Promise<Network> {
  const namespaces: Namespace[] = [];
  const close = async (): Promise<void> => void (await Promise.all(namespaces.map((each) => each.close())));
  const create = async (): Promise<Namespace> => {
    signal?.throwIfAborted();
    const namespace = await Namespace.create();
    namespaces.push(namespace);
    await namespace.ip("link set dev lo up");
    return namespace;
  };
  try {
    const fabric = await create();
    await fabric.ip(...bridge("switch0"));
    const nodes = [];
    for (const [node, count] of cards.entries()) {
      const host = await create();
      const dpus = [];
      for (let card = 0; card < count; card++) dpus.push(await wireCard(fabric, host, await create(), node, card));
      if (count === 0) {
        await host.ip(veth("eth0", `node${node}`, fabric), ...bringUp("eth0", `${fabricIp(node, 0)}/16`));
        await fabric.ip(plug(`node${node}`, "switch0"));
      }
      // Its ports share an address, so each may answer ARP only for the peers that it leads to.
      if (count > 1) await host.run(["sh", "-c", "echo 1 > /proc/sys/net/ipv4/conf/all/arp_filter"]);
      nodes.push({ host: agentNetwork(host, fabricIp(node, 0)), dpus });
    }
    await Promise.all(namespaces.map(linksUp));
    return { nodes, close };
  } catch (error) {
    await close();
    throw error;
  }
}
