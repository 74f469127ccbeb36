// Seeded upsets at arbitrary moments, among enough engines that news must be passed on. The timing is the machine's.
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
  const sum = async (count: number, turn: number) => {
    const data = new Int32Array(count).fill(turn + rank);
    await group.allreduce(data, { signal });
    expect([...new Set(data)]).toEqual([size * turn + (size * (size - 1)) / 2]);
  };
  for (let turn = 0; ; turn++) {
    const outcomes = await Promise.allSettled([sum(CHUNKED, turn), sum(3, turn), sum(2 * CHUNKED, turn)]);
    const errors = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []));
    if (errors.length > 0) throw errors.find(({ name }) => name !== "OfframpError") ?? errors[0];
  }
}

const UPSETS = {
  abort: { code: "ABORTED", stays: true, cause: ({ group }: Rank) => group.abort() },
  cancel: { code: "CANCELLED", stays: true, cause: (_: Rank, controller: AbortController) => controller.abort() },
  close: { code: "PEER_LOST", stays: false, cause: ({ client }: Rank) => void client.close() },
};

const plans = fc.record({
  // Six engines: each node's DPU, and its host.
  engines: fc.array(fc.nat(5), { minLength: 3, maxLength: 8, size: "max" }),
  upset: fc.constantFrom(...(Object.keys(UPSETS) as (keyof typeof UPSETS)[])),
  victim: fc.nat(2),
  afterMs: fc.nat(40),
});

test.each(fc.sample(plans, { seed: 3, numRuns: 12 }))(
  "$upset by rank $victim, on engines $engines: results are right or name it, and the rest shrink",
  async ({ engines, upset, victim, afterMs }) => {
    const { code, stays, cause } = UPSETS[upset];
    const sockets = engines.map((engine) => lab().nodes[engine % 3].host.socket);
    const ranks = await joinAll(lab(), sockets, (rank) => ({ placement: engines[rank] < 3 ? "dpu" : "host" }));
    const controllers = ranks.map(() => new AbortController());
    // Between turns the victim may have no call under way, and a cancellation would then be its own affair.
    if (upset === "cancel") {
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
