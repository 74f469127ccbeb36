// Asks the nodes, and has their engines send test traffic. Nothing is changed.
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { isLoopback, isOnTmfifo, localAddresses } from "../../../core/platform/network/interfaces.js";
import { expiryOf } from "../../../core/platform/tls/files.js";
import { Hop, NodeService } from "../../../common/api.js";
import { OfframpError, messageOf } from "../../../common/errors.js";
import { hostPart, callOnce } from "../../../common/grpc/grpc.js";
import { dial, inspect, callOptions, type Target } from "../../agent-status.js";
import { SYSTEM_CA_FOLDER } from "../../certs/defaults.js";
import { fanOut, nameOfTarget } from "../../status/targets.js";
import { testFabric, type Engine, type Probe } from "./fabric.js";
import { isStale } from "./ports.js";
import { cardsOf, works, type Reading } from "./readings.js";

/** An agent this young may not have paired yet. */
const STARTING_SECONDS = 10;
const MISSED_HEARTBEAT_SECONDS = 2;
const ASK_AGAIN_MS = 500;
/** Longer than the agent's own deadlines, whose errors are more specific. */
const PROBE_MS = 20_000;

function isStarting(reading: Reading): boolean {
  return cardsOf(reading).some(({ host, dpu, pairing }) => {
    const running = [host, dpu.inspection && dpu].flatMap((machine) => machine?.agent?.load ?? []);
    return !works(pairing) && running.some(({ agentUptimeSeconds }) => agentUptimeSeconds < STARTING_SECONDS);
  });
}

/** A DPU that has missed both a call and its heartbeats is either busy or frozen, and a few seconds will tell. */
const isFallingSilent = (reading: Reading): boolean =>
  cardsOf(reading).some(
    (card) =>
      works(card.pairing) &&
      !card.answer?.status &&
      !isStale(card) &&
      (card.pairing!.loadAgeSeconds ?? 0) > MISSED_HEARTBEAT_SECONDS,
  );

async function issuedUntil(node: string): Promise<number | undefined> {
  // Imported late, because a passing health check does not need the slow X.509 library.
  const { CaFolder } = await import("../../certs/folder.js");
  const certificate = /^\w[\w.-]*$/.test(node)
    ? new CaFolder(SYSTEM_CA_FOLDER).hostCertificate(node.toLowerCase())
    : undefined;
  return certificate && expiryOf(certificate);
}

/** In the order of `targets`. Agents that have just started get a moment to pair. */
export async function readNodes(targets: readonly Target[]): Promise<Reading[]> {
  const own = new Set(localAddresses().flatMap(({ ip }) => (isLoopback(ip) || isOnTmfifo(ip) ? [] : ip)));
  const deadline = performance.now() + 1000 * STARTING_SECONDS;
  async function read(target: Target): Promise<Reading> {
    const name = nameOfTarget(target);
    const outcome = await inspect(target).then(
      (status) => ({ status }),
      async (error) => ({ status: undefined, error: messageOf(error), issuedUntilMs: await issuedUntil(name) }),
    );
    const { address = "" } = outcome.status?.agent ?? {};
    const local = typeof target === "string" || name === hostname() || own.has(hostPart(address));
    const reading = { name, local, ...outcome, clockMs: Date.now() };
    if (!(isStarting(reading) || isFallingSilent(reading)) || performance.now() > deadline) return reading;
    await sleep(ASK_AGAIN_MS);
    return read(target);
  }
  return fanOut(targets, read);
}

export async function probeFabric(engines: readonly Engine[], targets: readonly Target[]): Promise<Probe[]> {
  const byName = new Map(targets.map((target) => [nameOfTarget(target), target]));
  async function send({ from, to }: Probe, deadline: number): Promise<string | undefined> {
    const target = byName.get(from.machine.reading.name)!;
    const dpu = from.card?.host ? from.machine.agent!.id : "";
    const request = { hop: Hop.FABRIC, dpu, address: to.machine.agent!.address, brief: true };
    try {
      await callOnce(dial(target), NodeService.ping, request, { ...callOptions(target), timeoutMs: PROBE_MS });
      return undefined;
    } catch (error) {
      // An agent runs only a few pings at once.
      const busy = error instanceof OfframpError && error.code === "RESOURCE_EXHAUSTED";
      if (!busy || performance.now() > deadline) return messageOf(error);
      await sleep(ASK_AGAIN_MS);
      return send({ from, to }, deadline);
    }
  }
  const run = (probes: Probe[]): Promise<Probe[]> =>
    fanOut(probes, async (probe) => ({ ...probe, error: await send(probe, performance.now() + 3 * PROBE_MS) }));
  return testFabric(engines, run);
}
