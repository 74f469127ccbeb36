// A lab network that needs no root: every agent has an address of its own in 127.0.0.0/8.
import { randomInt } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { OfframpError } from "../../common/errors.js";
import type { Network, AgentNetwork } from "./network.js";

const ATTEMPTS = 20;

function canListen(host: string, port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().on("error", () => resolve(false));
    server.listen(port, host, () => server.close(() => resolve(true)));
  });
}

/** Below the ephemeral range, so that no outgoing connection takes an agent's port while it restarts. */
async function freePortPair(host: string): Promise<number> {
  const ephemeral = parseInt(readFileSync("/proc/sys/net/ipv4/ip_local_port_range", "utf8"));
  const end = ephemeral > 2048 ? Math.min(ephemeral, 32768) : 32768;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = randomInt(Math.floor(end / 2), end - 1);
    if ((await canListen(host, port)) && (await canListen(host, port + 1))) return port;
  }
  throw new OfframpError("UNAVAILABLE", `cannot listen on ${host}. Is loopback up? Try \`ip link set lo up\`.`);
}

/** `cards` has the number of DPUs of each node. */
export async function loopbackNetwork(cards: readonly number[]): Promise<Network> {
  const subnet = `127.${randomInt(1, 255)}.${randomInt(256)}`;
  const port = await freePortPair(`${subnet}.1`);
  let addresses = 0;
  // Every address is set explicitly, because the defaults point outside this machine.
  const agentNetwork = (host?: AgentNetwork): AgentNetwork => {
    const ip = `${subnet}.${++addresses}`;
    const address = `${ip}:${port}`;
    const network = { listen: ip, fabric: ip, port, data_port: port + 1 };
    return { address, enter: [], config: { network, pairing: { host: host?.address ?? address, data: ip } } };
  };
  const nodes = cards.map((length) => {
    const host = agentNetwork();
    return { host, dpus: Array.from({ length }, () => agentNetwork(host)) };
  });
  return { nodes, close: () => Promise.resolve() };
}
