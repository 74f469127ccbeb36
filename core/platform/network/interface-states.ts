// The state of this machine's network interfaces. It comes from `ip`, as Node hides those that are down.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { NetworkInterface } from "../../../common/api.js";
import { isLinkLocal } from "./interfaces.js";

const IP_MS = 2000;
const MAX_OUTPUT_BYTES = 16 * 2 ** 20;
const MAX_INTERFACES = 256;
const MAX_ADDRESSES = 16;
/** The names of a card's ports, which are reported even if they have no address. */
const CARD_PORTS = /^(tmfifo_net\d+|p\d|pf\dhpf|en3f\dpf\dsf0|enp\d+s0f\d(s0|np\d)|bond\d+)$/;

interface Entry {
  ifname: string;
  flags: string[];
  mtu: number;
  master?: string;
  qdisc?: string;
  addr_info?: { local?: string; address?: string; prefixlen: number }[];
}

const stateOf = ({ ifname, flags, mtu, master = "", qdisc = "", addr_info = [] }: Entry): NetworkInterface => ({
  name: ifname,
  up: flags.includes("UP"),
  carrier: flags.includes("LOWER_UP"),
  mtu,
  master,
  qdisc,
  addresses: addr_info
    .flatMap(({ local, address = "", prefixlen }) => (local ? { ip: local, prefix: prefixlen, peer: address } : []))
    // The kernel gives every interface a link-local address. Only the two on tmfifo are ever dialled.
    .filter(({ ip }) => !isLinkLocal(ip) || /^fe80::[12]$/.test(ip))
    .slice(0, MAX_ADDRESSES),
});

/** Parses the output of `ip -json address show`. */
export const parseInterfaceStates = (json: string): NetworkInterface[] => (JSON.parse(json) as Entry[]).map(stateOf);

/** Returns an empty list if `ip` fails. */
export async function readInterfaceStates(): Promise<NetworkInterface[]> {
  const options = { env: { PATH: "/usr/sbin:/sbin:/usr/bin:/bin" }, timeout: IP_MS, maxBuffer: MAX_OUTPUT_BYTES };
  try {
    const { stdout } = await promisify(execFile)("ip", ["-json", "address", "show"], options);
    return parseInterfaceStates(stdout)
      .filter(({ name, addresses }) => addresses.length > 0 || CARD_PORTS.test(name))
      .slice(0, MAX_INTERFACES);
  } catch {
    return [];
  }
}
