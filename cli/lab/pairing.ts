// Waits until a lab's hosts and DPUs have paired.
import { setTimeout as sleep } from "node:timers/promises";
import { type GetStatusResponse, PairingState } from "../../common/api.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { getStatus } from "../agent-status.js";
import type { LabAgent } from "./agent.js";

const POLL_MS = 50;

/** Matches the peer by boot id, since a side may not yet have noticed that its peer was restarted. */
function reasonFrom(name: string, own: GetStatusResponse, other: GetStatusResponse): string | undefined {
  const pairing = own.pairings.find(({ peer }) => peer?.bootId === other.agent?.bootId);
  if (pairing?.state === PairingState.PAIRED) return undefined;
  return `${name} says: ${(pairing ?? own.pairings[0])?.reason || "no word from the other side"}`;
}

async function whyUnpaired(host: LabAgent, dpu: LabAgent): Promise<string | undefined> {
  try {
    const [ofHost, ofDpu] = await Promise.all([getStatus(host.socket), getStatus(dpu.socket)]);
    return reasonFrom(dpu.name, ofDpu, ofHost) ?? reasonFrom(host.name, ofHost, ofDpu);
  } catch (error) {
    return messageOf(error);
  }
}

/** Resolves once both sides of every card say that they are paired. */
export async function untilPaired(
  nodes: readonly { host: LabAgent; dpus: readonly LabAgent[] }[],
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  for (const { host, dpus } of nodes) {
    for (const dpu of dpus) {
      for (let why; (why = await whyUnpaired(host, dpu)); await sleep(POLL_MS)) {
        signal?.throwIfAborted();
        if (performance.now() < deadline) continue;
        const what = `${dpu.name} has not paired with ${host.name} after ${timeoutMs / 1000} s`;
        throw new OfframpError("TIMED_OUT", `${what} (${why}). ${dpu.logTail()}`);
      }
    }
  }
}
