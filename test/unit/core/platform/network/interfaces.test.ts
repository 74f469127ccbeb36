import { readFileSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { addressesFor, onLinkWith } from "../../../../../core/platform/network/interfaces.js";

// A DPU's interfaces.
const INTERFACES = vi.hoisted(() => ({
  lo: ["127.0.0.1/8", "::1/128"],
  oob_net0: ["10.9.0.5/24"],
  tmfifo_net0: ["192.168.100.2/30", "fe80::2/64"],
  enp3s0f0s0: ["fe80::9/64", "2001:db8::2/64", "198.18.0.2/16"],
  p0: [],
}));

vi.mock("node:os", async (original) => ({
  ...(await original()),
  networkInterfaces: () =>
    Object.fromEntries(
      Object.entries(INTERFACES).map(([name, cidrs]) => [
        name,
        cidrs.map((cidr) => ({ address: cidr.split("/")[0], cidr })),
      ]),
    ),
}));
vi.mock("node:fs", { spy: true });
vi.mocked(readFileSync).mockReturnValue(
  `Inter-|   Receive\n face |bytes\n${Object.keys(INTERFACES)
    .map((name) => `${name.padStart(6)}: 0 0\n`)
    .join("")}`,
);

describe("the addresses that a setting advertises", () => {
  test.each([
    ["auto", ["198.18.0.2", "2001:db8::2", "10.9.0.5"]],
    ["AUTO", ["198.18.0.2", "2001:db8::2", "10.9.0.5"]],
    ["enp3s0f0s0", ["198.18.0.2", "2001:db8::2"]],
    ["10.9.0.0/16", ["10.9.0.5"]],
    ["192.168.0.0/16", []],
    ["p0", []],
    ["198.18.7.7", ["198.18.7.7"]],
  ])("%s", (value, addresses) => expect(addressesFor("network.fabric", value)).toEqual(addresses));

  test.each([
    ["a tmfifo address", "192.168.100.2", "tmfifo link"],
    ["the tmfifo interface", "tmfifo_net0", "tmfifo link"],
    ["an unknown interface name", "eth7", "neither an address, a subnet nor an interface"],
    ["a link-local address", "fe80::9%enp3s0f0s0", "link-local"],
    ["the wildcard address", "0.0.0.0", "no address in particular"],
    ["a bad prefix", "10.0.0.0/33", "prefix"],
  ])("%s is refused, naming the setting and listing the real interfaces", (_, value, why) => {
    const real =
      "lo (127.0.0.1 ::1), oob_net0 (10.9.0.5), tmfifo_net0 (192.168.100.2), enp3s0f0s0 (198.18.0.2 2001:db8::2), p0 (no address)";
    for (const part of [`network.fabric is "${value}"`, why, real])
      expect(() => addressesFor("network.fabric", value)).toThrow(part);
  });
});

test.each([
  ["192.168.100.1", "192.168.100.2"],
  ["fe80::1%tmfifo_net0", "fe80::2%tmfifo_net0"],
  ["fe80::1%enp3s0f0s0", "fe80::9%enp3s0f0s0"],
  ["192.168.100.5", undefined],
])("the local address on the link of %s is %s", (ip, local) => expect(onLinkWith(ip)?.ip).toBe(local));
