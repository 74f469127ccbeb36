// This machine's addresses and their MTUs, which a host and its DPU report to each other.
import { readFileSync } from "node:fs";
import type { Port } from "../../../common/api.js";
import { isLinkLocal, isLoopback, localAddresses } from "./interfaces.js";

/** The list is sent with every heartbeat, so it is kept short. */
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
