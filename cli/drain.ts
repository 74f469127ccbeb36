import { setTimeout as sleep } from "node:timers/promises";
import { printable } from "../core/platform/text.js";
import { PairingState, Side, type GetStatusResponse, type Load } from "../common/api.js";
import { OfframpError, messageOf } from "../common/errors.js";
import { getStatus, inspect, setDraining, type Target } from "./agent-status.js";
import { compressHostList } from "./hosts/compress.js";
import { askAll, findTargets, nameOfTarget, type Silence, type TargetOptions } from "./status/targets.js";

/** Over the network, each question costs a TLS handshake. */
const POLL_MS = { local: 250, remote: 1000 };

/** An agent's own load and, with `dpus`, those of its paired DPUs. */
async function loadsOf(target: Target, dpus: boolean): Promise<Load[]> {
  const status = await getStatus(target);
  const paired = ({ agent, pairings }: GetStatusResponse) =>
    pairings.filter(({ state }) => dpus && agent!.side === Side.HOST && state !== PairingState.UNPAIRED);
  // Only the last word is worth a call to each DPU: heartbeats come late, and not at all without tmfifo.
  if (status.agent!.load!.groups > 0 || paired(status).length === 0) return [status.agent!.load!];
  const fresh = await inspect(target);
  const loads = paired(fresh).map(({ peer }) => {
    const answer = fresh.inspection?.dpus.find(({ id }) => id === peer!.id);
    if (answer?.status) return answer.status.agent!.load!;
    const why = answer?.error ?? "the host's agent is too old to pass a drain on";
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

/** Only an older agent refuses a host's certificate in these words. */
function explainAge(cause: unknown): never {
  if (!messageOf(cause).includes("needs a user's certificate")) throw cause;
  const message = "its agent is of an older release; run `offramp drain` as root there, and on its DPU";
  throw new OfframpError("FAILED_PRECONDITION", message, { cause });
}

/** A node that fails does not keep the others from being drained. */
export async function drain(options: TargetOptions & { timeout: number; resume?: boolean }): Promise<void> {
  const { timeout, resume } = options;
  const targets = findTargets(options, { dpus: true });
  const remote = typeof targets[0] !== "string";
  const failed: string[] = [];
  const note = (silent: Silence[]): void => {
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

  const tell = (target: Target) => setDraining(target, !resume, { dpus: remote }).then(() => target, explainAge);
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
