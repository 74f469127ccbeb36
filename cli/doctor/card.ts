// Checks of the card and of tmfifo, from the bus up to the address.
import {
  isIpAddress,
  isLinkLocal,
  isLoopback,
  inSubnet,
  listensEverywhere,
} from "../../core/platform/network/interfaces.js";
import { PairingState } from "../../common/api.js";
import { parseAddress } from "../../common/grpc/grpc.js";
import { failure, notChecked, ok, faultsOrOk, warning, type Check, type Assessment } from "./check.js";
import type { Facts } from "./facts.js";
import { KEEP_TMFIFO } from "./rack/ports.js";

const OTHER_WAY = "set pairing.host on the DPU to the host's address on the data link";
/** rshim numbers cards in the order in which it finds them, and all cards come with one MAC address. */
const SEVERAL_CARDS =
  "pin each card's rshimN to its PCI address in /etc/rshim.conf, and give each its own PEER_MAC in /dev/rshimN/misc (see docs/operators/install.md)";

const isTmfifoName = (name: string): boolean => /^(tmfifo_net|nodnic)\d+$/.test(name);
const isTmfifoIp = (ip: string): boolean => ip.includes("%") || ip.startsWith("fe80:") || ip.startsWith("192.168.100.");
const count = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? "" : "s"}`;

export const usableCards = ({ cards = [] }: Facts): number => cards.filter(({ usable }) => usable).length;

const working = ({ pairings }: Facts): number => pairings.filter(({ state }) => state !== PairingState.UNPAIRED).length;

/** How many tmfifo interfaces this machine should have. A site may pair over any other link instead. */
function tmfifosNeeded(facts: Facts): number {
  const { config, side, pairings, addresses } = facts;
  if (!config) return 0;
  const onTmfifo = (ip: string): boolean =>
    isTmfifoIp(ip) || addresses.some((own) => isTmfifoName(own.interface) && inSubnet(ip, own.ip, own.prefix));
  if (side === "dpu") return onTmfifo(parseAddress(config.pairing.host, "pairing.host").host) ? 1 : 0;
  const { listen } = config.network;
  if (isIpAddress(listen) && !listensEverywhere(listen) && !onTmfifo(listen)) return 0;
  return Math.max(0, usableCards(facts) - pairings.filter(({ pairingAddress }) => !onTmfifo(pairingAddress)).length);
}

/**
 * A tmfifo fault is a failure only if a card is unpaired, since calls do not use tmfifo. With the agent down we cannot
 * tell whether tmfifo is used at all, so the fault is a warning.
 */
const faultOfTmfifo = (facts: Facts): typeof failure =>
  facts.agent && working(facts) < Math.max(1, usableCards(facts)) ? failure : warning;

/** A check that applies only where pairing goes over tmfifo. */
const whereNeeded =
  (run: (facts: Facts, needed: number, present: string[]) => Assessment | Assessment[]): Check["run"] =>
  (facts) => {
    const needed = tmfifosNeeded(facts);
    return needed > 0 ? run(facts, needed, facts.interfaces.filter(isTmfifoName)) : [];
  };

const rshimDevices = ({ tree }: Facts): string[] =>
  tree.list("/dev").filter((name) => /^rshim\d+$/.test(name) && tree.has(`/dev/${name}/misc`));

export const card: Check = {
  id: "card",
  run({ cards }) {
    if (!cards) return notChecked("see config");
    const stuck = cards.map(
      ({ usable, address }) =>
        !usable &&
        failure(`the card at ${address} is in flash recovery`, "restore its firmware, then power-cycle the host"),
    );
    const found = cards.map(
      ({ generation, address }) => `BlueField${generation ? `-${generation}` : ""} at ${address}`,
    );
    return faultsOrOk(stuck, found.join(", ") || 'no BlueField: ranks here need the placement "host" or "any"');
  },
};

export const rshim: Check = {
  id: "rshim",
  run: whereNeeded((facts, needed, present) => {
    const { tree, side } = facts;
    if (side === "dpu") return [];
    const devices = rshimDevices(facts);
    if (devices.length >= needed) return ok(devices.map((name) => `/dev/${name}`).join(", "));
    if (present.length >= needed) return [];

    const fault = faultOfTmfifo(facts);
    const lack = `${count(devices.length, "rshim device")} for ${count(needed, "card")}`;
    if (!tree.has("/sys/module/cuse") && devices.length === 0) {
      const remedy =
        "run `modprobe cuse` (Ubuntu has it in linux-modules-extra, and RHEL in kernel-modules-extra), then `systemctl restart rshim`";
      return fault(`${lack}: the cuse module, which rshim needs to make them, is not loaded`, remedy);
    }
    const running = tree.list("/proc").some((pid) => /^\d+$/.test(pid) && tree.read(`/proc/${pid}/comm`) === "rshim\n");
    if (!running)
      return fault(
        `${lack}: rshim is not running`,
        "install the package rshim, and run `systemctl enable --now rshim`",
      );
    return fault(
      `${lack}, though rshim runs: the card's BMC may own it, or the card may be in zero-trust mode`,
      `see \`journalctl -u rshim\`; stop rshim on the BMC, or ${OTHER_WAY}`,
    );
  }),
};

export const mode: Check = {
  id: "mode",
  run(facts) {
    if (facts.side === "dpu" || working(facts) >= usableCards(facts)) return [];
    return rshimDevices(facts).map((name) => {
      const mode = /^BF_MODE\s+(.*\S)/m.exec(facts.tree.readDevice(`/dev/${name}/misc`))?.[1];
      if (!mode) return notChecked(`/dev/${name}/misc shows no BF_MODE, or needs root`);
      if (!/^NIC/i.test(mode)) return ok(`${name}: ${mode}`);
      const remedy = "put it in DPU mode with mlxconfig, as its manual says, then power-cycle the host";
      return failure(`the card on ${name} is in NIC mode, in which its Arm cores cannot run an agent`, remedy);
    });
  },
};

export const tmfifo: Check = {
  id: "tmfifo",
  run: whereNeeded((facts, needed, present) => {
    if (present.length >= needed) return ok(present.join(", "));
    const fault = faultOfTmfifo(facts);
    if (facts.side === "dpu") return fault("there is no tmfifo_net0", `run \`modprobe mlxbf_tmfifo\`, or ${OTHER_WAY}`);
    const remedy = `run \`modprobe tun\` and \`systemctl restart rshim\`; if the card's BMC owns rshim, ${OTHER_WAY}`;
    return fault(`${count(present.length, "tmfifo interface")} for ${count(needed, "card")}`, remedy, [
      "rshim",
      "mode",
    ]);
  }),
};

export const tmfifoAddress: Check = {
  id: "tmfifo-address",
  run: whereNeeded((facts, needed, present) => {
    if (present.length === 0) return notChecked("there is no tmfifo");
    const { addresses, side, tree } = facts;
    const fault = faultOfTmfifo(facts);
    // The kernel gives every interface an automatic link-local address, which pairing never uses.
    const given = addresses.filter(({ ip }) => !isLinkLocal(ip) || /^fe80::[12]%/.test(ip));
    const scoped = facts.pairings.some(({ pairingAddress }) => /^\[?fe80:/.test(pairingAddress));
    const bridgeOf = (name: string): string | undefined =>
      /^INTERFACE=(.*)/m.exec(tree.read(`/sys/class/net/${name}/master/uevent`))?.[1];
    const links = present.map((name) => {
      const holder = bridgeOf(name) ?? name;
      const ips = given.filter((own) => own.interface === holder).map(({ ip }) => ip);
      const usable = scoped || facts.pairings.length === 0 ? ips : ips.filter((ip) => !isLinkLocal(ip));
      return { name, holder, ip: usable[0] };
    });
    const addressed = links.filter(({ ip }) => ip);

    const twin = addressed.find((link) => addressed.some(({ ip, holder }) => ip === link.ip && holder < link.holder));
    if (twin) {
      const remedy = `give each card a /30 of its own, and set pairing.host on it; ${SEVERAL_CARDS}`;
      return fault(`${twin.name} has ${twin.ip}, and so has another card's interface`, remedy);
    }
    if (addressed.length >= Math.min(needed, present.length)) {
      return ok(addressed.map(({ name, ip }) => `${name} has ${ip}`).join(", "));
    }
    return links
      .filter(({ ip }) => !ip)
      .map(({ name, holder }) => fault(`${name} is down, or has no address`, addressRemedy(side, name, holder)));
  }),
};

function addressRemedy(side: Facts["side"], name: string, holder: string): string {
  const subnet = 4 * Number(/\d+$/.exec(name)![0]);
  const ip = (end: number): string => `192.168.100.${subnet + end}`;
  const prefix = holder === name ? 30 : 24;
  const command = `run \`ip address replace ${ip(side === "dpu" ? 2 : 1)}/${prefix} dev ${holder} && ip link set ${holder} up\``;
  if (side === "dpu") return command;
  if (subnet > 0)
    return `${command}; on that card, give tmfifo_net0 ${ip(2)}/30 and set pairing.host to ${ip(1)}; ${SEVERAL_CARDS}`;
  return `${command}; restarting rshim removes it. ${KEEP_TMFIFO}`;
}

export const port: Check = {
  id: "port",
  run({ cards = [], config, tree, interfaces, side }) {
    if (config && isIpAddress(config.network.listen) && isLoopback(config.network.listen)) return [];
    const functions = tree.list("/sys/bus/pci/devices");
    return cards.flatMap(({ address, usable }) => {
      const own = functions.filter((name) => name.startsWith(`${address}:`));
      if (!usable || own.length === 0) return [];
      const listed = own.flatMap((name) => tree.list(`/sys/bus/pci/devices/${name}/net`));
      // A subfunction's device is not listed there, but is named after its bus.
      const named = interfaces.filter((name) => name.startsWith(`enp${parseInt(address.split(":")[1]!, 16)}s0f`));
      const devices = [...new Set([...listed, ...named])];
      if (devices.length > 0) return ok(`${address} has ${devices.join(", ")}`);
      const wait = side === "host" ? "wait until the DPU has booted, " : "";
      const remedy = `${wait}run \`modprobe mlx5_core\`, and see \`dmesg | grep mlx5\``;
      return warning(`the card at ${address} has no network device, so there can be no fast data link`, remedy);
    });
  },
};
