// This machine's MTUs, which each side of a card tells the other.
import { readFileSync } from "node:fs";
import type { Port } from "../../../common/api.js";
import { isLinkLocal, isLoopback, localAddresses } from "./interfaces.js";

/** They travel with every heartbeat. */
const MAX_PORTS = 16;

function mtuOf(name: string): number {
  try {
    // "eth0:1" is a further address of eth0.
    return Number(readFileSync(`/sys/class/net/${name.split(":")[0]}/mtu`, "utf8"));
  } catch {
    return 0;
  }
}

export const readPorts = (): Port[] =>
  localAddresses()
    .filter(({ ip }) => !isLoopback(ip) && !isLinkLocal(ip))
    .slice(0, MAX_PORTS)
    .map(({ interface: name, ip, prefix }) => ({ name, ip, prefix, mtu: mtuOf(name) }));
