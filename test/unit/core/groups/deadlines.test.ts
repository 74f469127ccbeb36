import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { eventually, saying } from "./failures/support.js";
import { failureOf, joinAll, useLab } from "../../../support/cluster.js";

const lab = useLab({ config: { limits: { calls: 5 } } });

test("a join's timeout is not its calls'", async () => {
  const [early, late] = await eventually(() => joinAll(lab(), 2, { timeoutMs: 2000, callTimeoutMs: undefined }));
  const waiting = early.group.barrier();
  await sleep(2500);
  await expect(Promise.all([waiting, late.group.barrier()])).resolves.toHaveLength(2);
});

test("callTimeoutMs is the default of a group's calls", async () => {
  const [{ group }] = await joinAll(lab(), 2, { callTimeoutMs: 100 });
  expect(await failureOf(group.barrier())).toMatchObject({ code: "TIMED_OUT", ranks: [1] });
});

test("an abort frees a rank that waits on a call which the aborting rank had refused", async () => {
  const [refuser, , waiter] = await joinAll(lab(), 3);
  await failureOf(refuser.group.broadcast(new Uint8Array(1), { root: 9 }));
  const waiting = failureOf(waiter.group.barrier());
  refuser.group.abort();
  expect(await waiting).toMatchObject({ code: "ABORTED", ranks: [0] });
});

test("a user's calls in flight are limited across its groups, and count no longer once they end", async () => {
  const [[first], [second, peer]] = [await joinAll(lab(), 2), await joinAll(lab(), 2)];
  const pending = [1, 2, 3, 4, 5].map(() => failureOf(first.group.barrier()));
  await first.client.allocate(Uint8Array, 1);
  const refusals = await Promise.all([second, peer].map(({ group }) => failureOf(group.barrier())));
  for (const refusal of refusals) {
    expect(refusal).toMatchObject({ code: "RESOURCE_EXHAUSTED", ranks: [0], message: saying(/limits\.calls is 5/) });
  }
  first.group.abort();
  await Promise.all(pending);
  await expect(Promise.all([second.group.barrier(), peer.group.barrier()])).resolves.toHaveLength(2);
});
