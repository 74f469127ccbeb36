// Puts a running job through one fault, and leaves it running.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, vi } from "vitest";
import { PairingState } from "../../../../../common/api.js";
import { HEARTBEAT_MS } from "../../../../../common/grpc/heartbeat.js";
import { pairingsOf } from "../../../../unit/core/groups/failures/support.js";
import { HANG_MS, RANKS, nodeOf, now, type Job, type RankState } from "./job.js";
import type { Fault } from "./kinds.js";

export interface Outcome {
  /** From the fault to the last survivor's error. */
  errorMs?: number;
  /** From the end of the cause to both sides being paired, and to a new group being formed. */
  pairedMs?: number;
  formedMs?: number;
  /** Why joins failed after the cause had ended. */
  refusals?: string[];
  /** A failed call had written part of its result. */
  midTransfer?: boolean;
}

const until = <Value>(check: () => Promise<Value>) => vi.waitFor(check, { timeout: HANG_MS, interval: 200 });

/** Every rank finishes two more calls, and has had no failure and no wrong result. */
async function expectProgress(job: Job) {
  const before = await job.states();
  const after = await until(async () => {
    const states = await job.states();
    const moved = ({ calls }: RankState, rank: number) => calls >= before[rank].calls + 2;
    expect(states.some(({ failure }) => failure) || states.every(moved), "the calls go on").toBe(true);
    return states;
  });
  expect(after.flatMap(({ failure, wrong }) => [...wrong, ...(failure ? [failure] : [])])).toEqual([]);
}

async function expectErrors(job: Job, { kind, victim }: Fault) {
  const lost = RANKS.filter((rank) => (kind.loses === "rank" ? rank === victim : nodeOf(rank) === nodeOf(victim)));
  const alive = RANKS.filter((rank) => kind.loses === "node" || rank !== victim);
  const failures = await until(async () => {
    const states = await job.states(alive);
    expect(
      alive.filter((_, index) => !states[index].failure),
      "ranks that hang",
    ).toEqual([]);
    return states.map(({ failure }) => failure!);
  });
  for (const [index, { code, ranks, message }] of failures.entries()) {
    const inside = lost.includes(alive[index]) ? kind.inside : undefined;
    const told = `rank ${alive[index]} was told "${message}"`;
    expect(code, told).toBe(inside === "UNAVAILABLE" ? inside : "PEER_LOST");
    if (!inside) expect(ranks, told).toEqual(lost);
    else if (inside === "UNAVAILABLE") await job.ranks[alive[index]].ask("disconnect");
    else expect(ranks.length > 0 && !ranks.some((rank) => lost.includes(rank)), told).toBe(true);
  }
  return failures;
}

export async function injectFault(job: Job, fault: Fault): Promise<Outcome> {
  const { kind, victim } = fault;
  const outcome: Outcome = {};
  await job.tell("rush", true);
  await sleep(fault.afterMs);
  const began = now();
  const end = await kind.inject(job, victim);
  // Not awaited, as the victim may be frozen or dead.
  for (const { ask } of job.ranks) ask("rush", false).catch(() => {});

  if (kind.loses) {
    const failures = await expectErrors(job, fault);
    outcome.errorMs = Math.max(...failures.map(({ at }) => at)) - began;
    outcome.midTransfer = failures.some(({ partlyWritten }) => partlyWritten);
  }
  if (kind.degrades) {
    const { dpu } = job.lab.nodes[nodeOf(victim)];
    await until(async () => expect(await pairingsOf(dpu!)).toMatchObject([{ state: PairingState.DEGRADED }]));
    await expectProgress(job);
  }
  // The next group would inherit a link that is a moment from its deadline, and rightly fail with it.
  await sleep(Math.max(fault.lingerMs, kind.partitions ? 2 * HEARTBEAT_MS : 0));
  await end();
  const ended = now();
  await job.lab.paired({ timeoutMs: HANG_MS });
  const unpairs = kind.loses === "node" && kind.inside !== "the others are lost";
  if (unpairs || kind.degrades) outcome.pairedMs = now() - ended;
  if (kind.loses) {
    outcome.refusals = await job.form();
    outcome.formedMs = now() - ended;
  }
  await expectProgress(job);
  // By now whatever was frozen has resumed, and has served new calls.
  expect(await job.tell("audit"), "failed calls' arrays that were written to").toEqual(RANKS.map(() => 0));
  return outcome;
}
