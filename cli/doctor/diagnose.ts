import { card, mode, port, rshim, tmfifo, tmfifoAddress } from "./card.js";
import { runChecks, type Result } from "./check.js";
import type { Facts } from "./facts.js";
import { dataLink, fabric, mtu, pairing } from "./links.js";
import { memlock, rdma } from "./rdma.js";
import { memory, openFiles, userLimits } from "./resources.js";
import { agent, certificates, clocks, config, versions } from "./setup.js";

/** Causes come before their effects. docs/operators/troubleshooting.md names each check. */
export const CHECKS = [
  ...[config, certificates, agent],
  ...[card, rshim, mode, tmfifo, tmfifoAddress, port, fabric],
  ...[versions, mtu, pairing, dataLink, rdma, clocks],
  ...[memory, openFiles, memlock, userLimits],
];

export const diagnose = (facts: Facts): Result[] => runChecks(CHECKS, facts);
