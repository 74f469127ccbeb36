// Seeded faults at arbitrary moments, with enough engines that an End must be forwarded. The timing is not seeded.
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import type { Group } from "../../../../../clients/typescript/index.js";
import { failureOf, joinAll, useLab, type Rank } from "../../../../support/cluster.js";
import { CHUNKED, expectWorking } from "./support.js";

const lab = useLab({ nodes: 3, link: "tcp", config: { tuning: { chunk_bytes: 4096, window: 2 } } });

/** Calls until one fails, checking each that does not. */
async function work(group: Group, signal: AbortSignal) {
  const { rank, size } = group;
  const sum = async (count: number, round: number) => {
    const data = new Int32Array(count).fill(round + rank);
    await group.allreduce(data, { signal });
    expect([...new Set(data)]).toEqual([size * round + (size * (size - 1)) / 2]);
  };
  for (let round = 0; ; round++) {
    const outcomes = await Promise.allSettled([sum(CHUNKED, round), sum(3, round), sum(2 * CHUNKED, round)]);
    const errors = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []));
    if (errors.length > 0) throw errors.find(({ name }) => name !== "OfframpError") ?? errors[0];
  }
}

const FAULTS = {
  abort: { code: "ABORTED", stays: true, cause: ({ group }: Rank) => group.abort() },
  cancel: { code: "CANCELLED", stays: true, cause: (_: Rank, controller: AbortController) => controller.abort() },
  close: { code: "PEER_LOST", stays: false, cause: ({ client }: Rank) => void client.close() },
};

const plans = fc.record({
  // Six engines: each node's DPU, and its host.
  engines: fc.array(fc.nat(5), { minLength: 3, maxLength: 8, size: "max" }),
  fault: fc.constantFrom(...(Object.keys(FAULTS) as (keyof typeof FAULTS)[])),
  victim: fc.nat(2),
  afterMs: fc.nat(40),
});

test.each(fc.sample(plans, { seed: 3, numRuns: 12 }))(
  "$fault by rank $victim, on engines $engines: results are right or name it, and the rest shrink",
  async ({ engines, fault, victim, afterMs }) => {
    const { code, stays, cause } = FAULTS[fault];
    const sockets = engines.map((engine) => lab().nodes[engine % 3].host.socket);
    const ranks = await joinAll(lab(), sockets, (rank) => ({ placement: engines[rank] < 3 ? "dpu" : "host" }));
    const controllers = ranks.map(() => new AbortController());
    // Between rounds the victim may have no pending call, and cancelling would then affect no other rank.
    if (fault === "cancel") {
      ranks[victim].group.receive(new Uint8Array(1), { signal: controllers[victim].signal }).catch(() => {});
    }
    const survivors = ranks.map(async ({ group, rank }) => {
      const failure = await failureOf(work(group, controllers[rank].signal));
      return rank === victim && !stays ? [] : [{ failure, group: await group.shrink() }];
    });
    await sleep(afterMs);
    cause(ranks[victim], controllers[victim]);
    const outcomes = (await Promise.all(survivors)).flat();
    for (const { failure } of outcomes) expect(failure).toMatchObject({ code, ranks: [victim] });
    await expectWorking(outcomes.map(({ group }) => group));
  },
);
