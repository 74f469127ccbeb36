import { afterEach, expect, test } from "vitest";
import type { Group } from "../../clients/typescript/index.js";
import { failureOf, joinAll, useLab } from "../support/cluster.js";
import {
  crash,
  eventually,
  expectAll,
  expectWorking,
  groupsOf,
  hostsOf,
  joinWithProcess,
  recordOf,
  saying,
} from "./support.js";

const lab = useLab({ nodes: 3 });
afterEach(() => lab().paired());

/** Shrinks, checks that the ranks keep their order and the new group works, and returns it. */
async function shrinkAll(survivors: Group[], nodes: number[]) {
  const groups = await Promise.all(survivors.map((group) => group.shrink()));
  groups.forEach((group, rank) => {
    expect(group.rank).toBe(rank);
    expect(group.members.map(({ node }) => node)).toEqual(nodes.map((node) => `node${node}`));
  });
  await expectWorking(groups);
  return groups;
}

const barriers = (groups: Group[]) => groups.map((group) => failureOf(group.barrier()));

/** Resolves once the ranks that have called shrink are waiting for these. */
const untilAwaited = (name: string, ranks: number[]) =>
  eventually(async () => expect((await recordOf(hostsOf(lab()), `${name}/shrunk`))?.awaitedRanks).toEqual(ranks));

test("after a killed rank, and again after one more has left", async () => {
  const { child, others } = await joinWithProcess(lab(), 5, 0);
  child.signal("SIGKILL");
  await expectAll(barriers(groupsOf(others)), { code: "PEER_LOST", ranks: [0] });
  const groups = await shrinkAll(groupsOf(others), [1, 2, 0, 1]);
  expect(await failureOf(others[0].group.barrier())).toMatchObject({ code: "FAILED_PRECONDITION" });

  await groups.splice(1, 1)[0].leave();
  await expectAll(barriers(groups), { code: "PEER_LOST", ranks: [1] });
  await shrinkAll(groups, [1, 0, 1]);
});

test("after a killed DPU, whose own ranks cannot take part even once it is back", async () => {
  const [first, second, third, fourth] = groupsOf(await joinAll(lab(), 4));
  await crash(lab().nodes[0].dpu!);
  await lab().paired();
  await expectAll([failureOf(first.shrink()), failureOf(fourth.shrink())], { code: "PEER_LOST", ranks: [0, 3] });
  await shrinkAll([second, third], [1, 2]);
});

test("after a killed host agent", async () => {
  const groups = groupsOf(await joinAll(lab(), 3));
  await crash(lab().nodes[1].host);
  groups.splice(1, 1);
  await expectAll(barriers(groups), { code: "PEER_LOST", ranks: [1] });
  await shrinkAll(groups, [0, 2]);
});

test("after the rendezvous itself is killed, and stays down", async () => {
  const [, ...groups] = groupsOf(await joinAll(lab(), 3));
  const { host } = lab().nodes[0];
  await host.stop("SIGKILL");
  await expectAll(barriers(groups), { code: "PEER_LOST", ranks: [0] });
  await shrinkAll(groups, [1, 2]);
  await host.start();
});

test("when the agent at which the survivors are gathering is killed too", async () => {
  const [, second, third] = groupsOf(await joinAll(lab(), 3, { name: "twice" }));
  const early = second.shrink();
  await untilAwaited("twice", [0, 2]);
  await crash(lab().nodes[0].host);
  await expectWorking(await Promise.all([early, third.shrink()]));
});

test("when a rank is killed while the others wait for it to shrink", async () => {
  const { child, others, name } = await joinWithProcess(lab(), 3, 1);
  const shrinking = shrinkAll(groupsOf(others), [0, 2]);
  await untilAwaited(name, [1]);
  child.signal("SIGKILL");
  await shrinking;
});

test("after a timeout, a rank that lives is waited for: it is named if it stays away, and kept if it comes", async () => {
  const groups = groupsOf(await joinAll(lab(), 2));
  expect(await failureOf(groups[0].barrier({ timeoutMs: 100 }))).toMatchObject({ code: "TIMED_OUT", ranks: [1] });
  expect(await failureOf(groups[0].shrink({ timeoutMs: 400 }))).toMatchObject({ code: "TIMED_OUT", ranks: [1] });
  await shrinkAll(groups, [0, 1]);
});

test("shrinking a sound group tells the other ranks to do the same", async () => {
  const [first, second] = groupsOf(await joinAll(lab(), 2));
  const early = first.shrink();
  expect(await failureOf(second.barrier())).toMatchObject({
    code: "ABORTED",
    ranks: [0],
    message: saying("call shrink too"),
  });
  await expectWorking(await Promise.all([early, second.shrink()]));
});
