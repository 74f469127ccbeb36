import { expect, test } from "vitest";
import { formatAddress, parseAddress } from "../../../common/grpc/grpc.js";

test.each([
  ["node-1.cluster", "node-1.cluster:10000"],
  [" 10.0.0.1:29500\r\n", "10.0.0.1:29500"],
  ["::1", "[::1]:10000"],
  ["fe80::1%tmfifo_net0", "[fe80::1%tmfifo_net0]:10000"],
  ["[fe80::1%tmfifo_net0]:11029", "[fe80::1%tmfifo_net0]:11029"],
])("the address %j is %s", (text, address) => expect(formatAddress(parseAddress(text, "it"))).toBe(address));

test.each(["", "a b", "host:0", "host:65536", "[host]:1", "http://host", "unix:/run/x"])("%j is no address", (text) => {
  expect(() => parseAddress(text, "pairing.host")).toThrow(`pairing.host is ${JSON.stringify(text)}`);
});
