// CreateGroup, through clients that can send anything.
import { expect, test } from "vitest";
import { Collective, DataType } from "../../../../common/api.js";
import { RawLane, inline } from "../api/raw.js";
import { crash, eventually, hostsOf, recordOf, saying, termsFor } from "./failures/support.js";
import { hostSockets, range, useLab } from "../../../support/cluster.js";

const [MEMBERSHIPS, CALLS] = [12, 20];
const lab = useLab({ nodes: 3, config: { limits: { memberships: MEMBERSHIPS, calls: CALLS } } });

/** Each has the new group as its number 1. */
async function join(size: number, more = {}) {
  const terms = { ...termsFor(lab(), size), ...more };
  const ranks = await Promise.all(hostSockets(lab(), size).map((socket) => RawLane.open(socket)));
  const replies = await Promise.all(ranks.map((lane, rank) => lane.ask({ join: { group: 1, ...terms, rank } })));
  return { ranks, replies, name: terms.name };
}

const create = (lane: RawLane, newGroup: number, ranks: number[], more = {}) =>
  lane.ask({ createGroup: { group: 1, newGroup, ranks, tag: newGroup, ...more } });

/** Gathers the ranks' numbers in the parent. */
async function expectMembers(lanes: RawLane[], group: number, ranks: number[]) {
  const call = { group, collective: Collective.ALLGATHER, type: DataType.U8, into: inline(...ranks.map(() => 0)) };
  const replies = await Promise.all(ranks.map((rank) => lanes[rank].ask({ call: { ...call, buffer: inline(rank) } })));
  for (const { result } of replies) expect([...result.data]).toEqual(ranks);
}

test("only its ranks ask, in any order, and it outlives its parent", async () => {
  const { ranks } = await join(5);
  const groups = { 2: [4, 0, 2], 3: [0, 4], 4: [0, 1, 2, 3, 4], 5: [3] };
  const asked = ranks.flatMap((lane, rank) => {
    const own = Object.entries(groups).filter(([, members]) => members.includes(rank));
    return (rank % 4 ? own : own.reverse()).map(async ([number, members]) => {
      // No list means all ranks too.
      const { joined } = await create(lane, Number(number), members.length === 5 && rank % 2 ? [] : members);
      expect(joined.rank).toBe(members.indexOf(rank));
      expect(joined.members.map(({ node }) => node)).toEqual(members.map((member) => `node${member % 3}`));
    });
  });
  await Promise.all(asked);
  await Promise.all(ranks.map((lane) => lane.ask({ leave: { group: 1 } })));
  for (const [number, members] of Object.entries(groups)) await expectMembers(ranks, Number(number), members);
});

test("the short form of Joined has each node once, for subgroups too", async () => {
  const { ranks, replies } = await join(5, { compact: true });
  const [child] = await Promise.all([4, 0, 1].map((rank) => create(ranks[rank], 2, [4, 0, 1])));
  const shown = ({ joined }: any) => [joined.members.map(({ node }) => node), [...joined.memberIndexes]];
  expect(shown(replies[3])).toEqual([
    ["node0", "node1", "node2"],
    [0, 0, 1, 0, 2, 0, 0, 0, 1, 0],
  ]);
  expect(shown(child)).toEqual([
    ["node1", "node0"],
    [0, 0, 1, 0, 0, 0],
  ]);
});

test("a rank that is not in it may leave, and one that is fails it by leaving first", async () => {
  const { ranks } = await join(4);
  await ranks[2].ask({ leave: { group: 1 } });
  await Promise.all([0, 1].map((rank) => create(ranks[rank], 2, [0, 1])));
  await expectMembers(ranks, 2, [0, 1]);
  const late = [create(ranks[0], 3, [1, 2, 0]), create(ranks[1], 3, [1, 2, 0]), create(ranks[1], 4, [3, 1])];
  await ranks[3].ask({ leave: { group: 1 } });
  const blamed = (rank: number) => ({
    code: "PEER_LOST",
    error: { ranks: [rank], message: saying(`node${rank % 3}`) },
  });
  expect(await Promise.all(late)).toMatchObject([blamed(2), blamed(2), blamed(3)]);
});

test("status shows who has not asked, and a timeout names it and ends the parent", async () => {
  const { ranks, name } = await join(2);
  const patient = create(ranks[0], 2, []);
  await eventually(async () => expect((await recordOf(hostsOf(lab()), name))?.awaitedRanks).toEqual([1]));
  const hasty = create(ranks[0], 3, [], { timeoutMs: 100 });
  const failure = { code: "TIMED_OUT", error: { ranks: [1], message: saying("rank 1 is on node1") } };
  expect(await Promise.all([patient, hasty])).toMatchObject([failure, failure]);
  expect(await create(ranks[1], 2, [])).toMatchObject(failure);
});

test("a Cancel ends the parent", async () => {
  const { ranks } = await join(3);
  const waiting = [0, 1].map((rank) => create(ranks[rank], 2, []));
  await ranks[1].ask({ cancel: { request: 2 } });
  for (const reply of await Promise.all(waiting)) expect(reply).toMatchObject({ code: "CANCELLED" });
});

test.each([
  [[0, 2], "there is no rank 2 in a group of 2"],
  [[0, 0], "listed twice"],
  [[1], "rank 0 is not listed"],
])("the ranks %j are refused at once", async (listed, message) => {
  const { ranks } = await join(2);
  expect(await create(ranks[0], 2, listed)).toMatchObject({ code: "INVALID_ARGUMENT", message: saying(message) });
});

test("a tag that is in use is refused, and its group goes on", async () => {
  const { ranks } = await join(2);
  await Promise.all(ranks.map((lane) => create(lane, 2, [])));
  const expectRefused = async () => {
    for (const reply of await Promise.all(ranks.map((lane) => create(lane, 3, [], { tag: 2 })))) {
      expect(reply).toMatchObject({ code: "INVALID_ARGUMENT", message: saying("use a new tag") });
    }
  };
  await expectRefused();
  await expectMembers(ranks, 2, [0, 1]);
  await ranks[1].ask({ leave: { group: 2 } });
  await expectRefused();
});

test("leaving the parent before the others have asked fails it, and ends the parent", async () => {
  const { ranks } = await join(3);
  const abandoned = create(ranks[0], 2, []);
  await ranks[0].ask({ leave: { group: 1 } });
  for (const reply of [await abandoned, await create(ranks[1], 2, [1, 2])]) {
    expect(reply).toMatchObject({ code: "PEER_LOST", message: saying("rank 0 left the group with calls pending") });
  }
});

test("refusals that the other ranks never reach count against limits.calls", async () => {
  const { ranks } = await join(2);
  const taken = (tag: number) => create(ranks[0], 1, [], { tag });
  for (const reply of await Promise.all(range(CALLS + 1).map(taken))) expect(reply.code).toBe("INVALID_ARGUMENT");
  const ended = { code: "RESOURCE_EXHAUSTED", message: saying(`limits.calls is ${CALLS}`) };
  expect(await create(ranks[1], 2, [], { tag: 1000 })).toMatchObject(ended);
});

test("one rank's limit refuses it on all, by name, and the parent goes on", async () => {
  const { ranks } = await join(3);
  await eventually(async () => {
    await Promise.all(range(MEMBERSHIPS).map((more) => create(ranks[2], 10 + more, [2])));
    expect((await create(ranks[2], 9, [2])).code).toBe("RESOURCE_EXHAUSTED");
  });
  const error = { ranks: [2], refused: true, message: saying(/limits\.memberships is 12.*node2/) };
  for (const reply of await Promise.all(ranks.map((lane) => create(lane, 2, [])))) {
    expect(reply).toMatchObject({ code: "RESOURCE_EXHAUSTED", error });
  }
  await expectMembers(ranks, 1, [0, 1, 2]);
});

test("a lost DPU fails it on every rank", async () => {
  const { ranks } = await join(3);
  const waiting = [0, 2].map((rank) => create(ranks[rank], 2, [2, 1, 0]));
  await crash(lab().nodes[2].dpu!);
  for (const reply of await Promise.all([...waiting, create(ranks[1], 2, [2, 1, 0])])) {
    expect(reply).toMatchObject({ code: "PEER_LOST", error: { ranks: [2] } });
  }
});
