// `offramp drain`.
import { setTimeout as sleep } from "node:timers/promises";
import { printable } from "../core/platform/text.js";
import { PairingState, Side, type GetStatusResponse, type Load } from "../common/api.js";
import { OfframpError } from "../common/errors.js";
import { getStatus, inspect, setDraining, type Target } from "./agent-status.js";
import { compressHostList } from "./hosts/compress.js";
import { askAll, findTargets, nameOfTarget, type NoAnswer, type TargetOptions } from "./status/targets.js";

/** Remote agents are polled less often, because each request costs a TLS handshake. */
const POLL_MS = { local: 250, remote: 1000 };

/** An agent's own load and, with `dpus`, those of its paired DPUs. */
async function loadsOf(target: Target, dpus: boolean): Promise<Load[]> {
  const status = await getStatus(target);
  const paired = ({ agent, pairings }: GetStatusResponse) =>
    pairings.filter(({ state }) => dpus && agent!.side === Side.HOST && state !== PairingState.UNPAIRED);
  // The DPUs are called only once the host has no groups. Their heartbeats lag, and stop altogether without tmfifo.
  if (status.agent!.load!.groups > 0 || paired(status).length === 0) return [status.agent!.load!];
  const fresh = await inspect(target);
  const loads = paired(fresh).map(({ peer }) => {
    const answer = fresh.inspection?.dpus.find(({ id }) => id === peer!.id);
    if (answer?.status) return answer.status.agent!.load!;
    const why = answer?.error ?? "its host did not ask it";
    throw new OfframpError("UNAVAILABLE", `its DPU ${peer!.name} does not answer: ${why}`);
  });
  return [fresh.agent!.load!, ...loads];
}

/** How many groups are left there. */
async function groupsAt(target: Target, dpus: boolean): Promise<{ target: Target; groups: number }> {
  const loads = await loadsOf(target, dpus);
  if (loads.every(({ draining }) => draining))
    return { target, groups: Math.max(...loads.map(({ groups }) => groups)) };
  throw new OfframpError("ABORTED", "the agent is taking new groups again: it was resumed or restarted");
}

/** A node that fails does not keep the others from being drained. */
export async function drain(options: TargetOptions & { timeout: number; resume?: boolean }): Promise<void> {
  const { timeout, resume } = options;
  const targets = findTargets(options, { dpus: true });
  const remote = typeof targets[0] !== "string";
  const failed: string[] = [];
  const note = (silent: NoAnswer[]): void => {
    for (const { name, error } of silent) {
      if (!remote && targets.length === 1) throw new OfframpError("UNAVAILABLE", error);
      console.error(printable(`offramp: ${name}: ${error}`));
      failed.push(name);
    }
  };
  const finish = (outcome: string, done: string): void => {
    if (failed.length > 0) throw new OfframpError("UNAVAILABLE", `${done} all but ${compressHostList(failed)}`);
    console.log(outcome);
  };

  const tell = (target: Target) => setDraining(target, !resume, { dpus: remote }).then(() => target);
  const told = await askAll(targets, tell);
  note(told.silent);
  if (resume) return finish("Taking new groups again.", "resumed");

  const deadline = performance.now() + 1000 * timeout;
  for (let waiting = told.answers, shown = ""; ; await sleep(remote ? POLL_MS.remote : POLL_MS.local)) {
    const { answers, silent } = await askAll(waiting, (target) => groupsAt(target, remote));
    note(silent);
    const busy = answers.filter(({ groups }) => groups > 0);
    if (busy.length === 0)
      return finish("Drained. New groups are refused until a restart, or `offramp drain --resume`.", "drained");
    waiting = busy.map(({ target }) => target);
    const most = busy.reduce((most, { groups }) => Math.max(most, groups), 0);
    const running = remote ? "groups are" : most === 1 ? "1 group is" : `${most} groups are`;
    const where = remote ? ` on ${compressHostList(waiting.map(nameOfTarget))}` : "";
    if (performance.now() >= deadline) {
      const message = `${running} still running${where} after ${timeout} s; see \`offramp status --groups\``;
      throw new OfframpError("TIMED_OUT", message);
    }
    if (running + where !== shown) console.error(`Draining: ${running} running${where}.`);
    shown = running + where;
  }
}
