// This machine's addresses. They come and go, so they are never cached.
import { readFileSync, readlinkSync } from "node:fs";
import { BlockList, isIP } from "node:net";
import { networkInterfaces } from "node:os";
import { OfframpError } from "../../../common/errors.js";
import { fasterFirst, hardwareOf, type Hardware } from "./hardware-ports.js";

export interface LocalAddress {
  readonly interface: string;
  /** With its %scope, if it is link-local. */
  readonly ip: string;
  readonly prefix: number;
}

type RankedAddress = LocalAddress & { readonly hardware: Hardware };

const unscoped = (ip: string): string => ip.replace(/%.*$/, "");
const familyOf = (ip: string): "ipv4" | "ipv6" => (ip.includes(":") ? "ipv6" : "ipv4");

export const isIpAddress = (text: string): boolean => isIP(unscoped(text)) !== 0;

export function inSubnet(ip: string, network: string, prefix: number): boolean {
  if (familyOf(ip) !== familyOf(network)) return false;
  const subnet = new BlockList();
  subnet.addSubnet(unscoped(network), prefix, familyOf(network));
  return subnet.check(unscoped(ip), familyOf(ip));
}

// These two run for every address at every heartbeat. Using a BlockList in them would double an idle agent's CPU time.
export const isLoopback = (ip: string): boolean =>
  familyOf(ip) === "ipv4" ? ip.startsWith("127.") && isIpAddress(ip) : inSubnet(ip, "::1", 128);
export const isLinkLocal = (ip: string): boolean => /^fe[89ab][\da-f]:/i.test(ip);

/** Whether a local address is on the pairing link. Every node has the same addresses there. */
export const isTmfifo = ({ interface: name, ip }: Pick<LocalAddress, "interface" | "ip">): boolean =>
  /^(tmfifo_net|nodnic)\d/.test(name) || /^192\.168\.100\.[0-3]$/.test(ip);

/** Matches the name of the tmfifo interface, on a host and on a DPU. */
export const isTmfifoName = (name: string): boolean => /^tmfifo_net\d+$/.test(name);

/** A DPU's 1 Gb/s management port. */
export const isOob = (name: string): boolean => /^oob_net\d/.test(name);
export const isContainerBridge = (name: string): boolean => /^(docker|virbr)\d/.test(name);

/**
 * A cache for the interfaces that are up. Asking a driver for its speed can take milliseconds, and heartbeats need it.
 */
let hardwareCache = new Map<string, Hardware>();

/**
 * Sorted with data ports first, then a DPU's management port, then container bridges. Within each, IPv4 and speed lead.
 */
export function localAddresses(): RankedAddress[] {
  const interfaces = Object.entries(networkInterfaces());
  hardwareCache = new Map(interfaces.map(([name]) => [name, hardwareCache.get(name) ?? hardwareOf(name)]));
  const all = interfaces.flatMap(([name, entries = []]) =>
    entries.map(({ address, cidr }) => ({
      interface: name,
      ip: isLinkLocal(address) ? `${unscoped(address)}%${name}` : address,
      prefix: Number(cidr?.split("/")[1] ?? (address.includes(":") ? 128 : 32)),
      hardware: hardwareCache.get(name)!,
    })),
  );
  const portClass = ({ interface: name }: LocalAddress): number => (isContainerBridge(name) ? 2 : Number(isOob(name)));
  const v6 = ({ ip }: LocalAddress): number => Number(familyOf(ip) === "ipv6");
  return all.sort((a, b) => portClass(a) - portClass(b) || v6(a) - v6(b) || fasterFirst(a.hardware, b.hardware));
}

export const isOnTmfifo = (ip: string): boolean =>
  isTmfifo(localAddresses().find((local) => unscoped(local.ip) === unscoped(ip)) ?? { interface: "", ip });

export const listensEverywhere = (listen: string): boolean => ["*", "::", "0.0.0.0"].includes(listen);

/** The local address on the same link as `ip`, if there is one. */
export function onLinkWith(ip: string): RankedAddress | undefined {
  const scope = /%(.*)$/.exec(ip)?.[1];
  const sameLink = localAddresses().filter(
    (local) => inSubnet(ip, local.ip, local.prefix) && (scope === undefined || scope === local.interface),
  );
  return sameLink.sort((a, b) => b.prefix - a.prefix)[0];
}

/** Includes the interfaces that are down or have no address. */
export function interfaceNames(): string[] {
  return [...readFileSync("/proc/self/net/dev", "utf8").matchAll(/^\s*([^\s:|]+):/gm)].map((match) => match[1]!);
}

/** "lo (127.0.0.1), ib0 (no address)". */
export function describeInterfaces(): string {
  const addresses = localAddresses().filter(({ ip }) => !isLinkLocal(ip));
  const ipsOf = (name: string): string[] => addresses.filter((local) => local.interface === name).map(({ ip }) => ip);
  return interfaceNames()
    .map((name) => `${name} (${ipsOf(name).join(" ") || "no address"})`)
    .join(", ");
}

/**
 * The addresses that a setting names and other machines can use, best first. The value may be "auto", an address, a
 * subnet or an interface. The result never has a tmfifo address, and is empty if no address has appeared yet.
 */
export function addressesFor(setting: string, value: string): string[] {
  const refuse = (why: string): never => {
    const message = `${setting} is ${JSON.stringify(value)}, ${why}. This machine has: ${describeInterfaces()}`;
    throw new OfframpError("INVALID_ARGUMENT", message);
  };
  const repeated = "which is on the tmfifo link, where every node has the same addresses; name a data port";
  const usable = localAddresses().filter((local) => !isTmfifo(local) && !isLinkLocal(local.ip));
  const ips = (chosen: (local: LocalAddress) => boolean): string[] => usable.filter(chosen).map(({ ip }) => ip);

  if (value.toLowerCase() === "auto") return ips(({ ip }) => !isLoopback(ip));
  const [address = "", prefix] = value.split("/");
  if (!isIpAddress(address)) {
    if (isTmfifo({ interface: value, ip: "::" })) refuse(repeated);
    if (!interfaceNames().includes(value)) refuse("which is neither an address, a subnet nor an interface");
    return ips((local) => local.interface === value);
  }
  if (isOnTmfifo(address)) refuse(repeated);
  if (isLinkLocal(address)) refuse("which is link-local, and means nothing on another machine");
  if (listensEverywhere(value)) refuse("which names no address in particular");
  if (prefix === undefined) return [address];
  if (!/^\d+$/.test(prefix) || Number(prefix) > (address.includes(":") ? 128 : 32)) refuse("whose prefix is wrong");
  return ips(({ ip }) => inSubnet(ip, address, Number(prefix)));
}

/** Equal for processes that share a loopback interface: one boot of one kernel, and one network namespace. */
export function networkId(): string {
  return `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()}/${readlinkSync("/proc/self/ns/net")}`;
}
