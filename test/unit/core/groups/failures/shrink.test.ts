import { afterEach, describe, expect, onTestFinished, test } from "vitest";
import type { Group } from "../../../../../clients/typescript/index.js";
import { failureOf, joinAll, useLab } from "../../../../support/cluster.js";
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

test("shrinking a healthy group tells the other ranks to do the same", async () => {
  const [first, second] = groupsOf(await joinAll(lab(), 2));
  const early = first.shrink();
  expect(await failureOf(second.barrier())).toMatchObject({
    code: "ABORTED",
    ranks: [0],
    message: saying("call shrink too"),
  });
  await expectWorking(await Promise.all([early, second.shrink()]));
});

describe("the quorum", () => {
  test("does not count ranks that are known to have exited or left, so the last may go on alone", async () => {
    const { child, others } = await joinWithProcess(lab(), 3, 0);
    const [second, third] = groupsOf(others);
    child.signal("SIGKILL");
    await second.leave();
    await shrinkAll([third], [2]);
  });

  test("does not count a rank that was killed while it waited to shrink", async () => {
    const { child, others, name } = await joinWithProcess(lab(), 3, 0);
    const [second, third] = groupsOf(others);
    const early = second.shrink();
    await child.run("group.shrink()");
    await untilAwaited(name, [2]);
    child.signal("SIGKILL");
    await child.exited;
    await third.leave();
    expect((await early).size).toBe(1);
  });

  test("counts the ranks of an agent that is gone: half needs the lowest rank, and fewer the option", async () => {
    const on = async (...nodes: number[]) =>
      groupsOf(
        await joinAll(
          lab(),
          nodes.map((node) => lab().nodes[node].host.socket),
        ),
      );
    const [lower, upper, few] = await Promise.all([on(0, 1), on(1, 0), on(0, 1, 1)]);
    await crash(lab().nodes[1].host);
    await shrinkAll([lower[0]], [0]);
    const refusal = { code: "PEER_LOST", message: saying("no quorum") };
    expect(await failureOf(upper[1].shrink())).toMatchObject({ ...refusal, ranks: [0] });
    expect(await failureOf(few[0].shrink())).toMatchObject({ ...refusal, ranks: [1, 2] });
    await expectWorking([await few[0].shrink({ allowMinority: true })]);
  });
});

test("a DPU that is lost while its rank waits to shrink costs only that rank", async () => {
  const [first, second, third, fourth] = groupsOf(await joinAll(lab(), 4, { name: "costs" }));
  await first.leave();
  const [early, doomed] = [second.shrink(), failureOf(third.shrink())];
  await untilAwaited("costs", [3]);
  await crash(lab().nodes[2].dpu!);
  expect(await doomed).toMatchObject({ code: "PEER_LOST", ranks: [2], message: saying("node2") });
  await expectWorking(await Promise.all([early, fourth.shrink()]));
});

test("a DPU that is lost as a split's group forms is blamed by its rank in the old", async () => {
  const [first, second, third] = groupsOf(await joinAll(lab(), 3, { name: "halves" }));
  const [{ host }, , { dpu }] = lab().nodes;
  const recordAt = (node: number, name: string) => recordOf([lab().nodes[node].host], name);
  // The keys reverse the ranks. Rank 0's agent is held once its part in the exchange is with its DPU.
  const held = failureOf(first.split(0, 2));
  await eventually(async () => expect((await recordAt(0, "halves"))?.awaitedRanks).toEqual([1, 2]));
  process.kill(host.pid, "SIGSTOP");
  onTestFinished(() => void process.kill(host.pid, "SIGCONT"));
  const others = [failureOf(second.split(0, 1)), failureOf(third.split(0, 0))];
  await eventually(async () => expect((await recordAt(2, "halves/split 0.0"))?.joining).toBe(true));
  await crash(dpu!);
  process.kill(host.pid, "SIGCONT");
  for (const failure of await Promise.all([held, ...others])) {
    expect(failure).toMatchObject({ code: "PEER_LOST", ranks: [2], message: saying("node2") });
    expect(new Set(failure.message.match(/ranks? \d+/g))).toEqual(new Set(["rank 2"]));
  }
});
