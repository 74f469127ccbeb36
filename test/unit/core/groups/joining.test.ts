import { describe, expect, test } from "vitest";
import type { JoinOptions } from "../../../../clients/typescript/index.js";
import {
  agentsOf,
  eventually,
  expectAll,
  expectWorking,
  groupsOf,
  hostsOf,
  recordOf,
  saying,
  termsFor,
} from "./failures/support.js";
import { clientOf, failureOf, joinAll, uniqueName, useLab } from "../../../support/cluster.js";

// A node with one card, one with two, and one with none.
const lab = useLab({ dpusPerNode: [1, 2, 0] });
const host = (node: number) => lab().nodes[node].host.socket;
const dpu = (node: number, card = 0) => lab().nodes[node].dpus[card].socket;

const join = async (socket: string, options: JoinOptions) => (await clientOf({ socket })).joinGroup(options);
const untilAwaited = (name: string, ranks: number[]) =>
  eventually(async () => expect((await recordOf(hostsOf(lab()), name))?.awaitedRanks).toEqual(ranks));

describe("a join", () => {
  test("fails on both ranks that disagree on the size, and frees the name", async () => {
    const terms = termsFor(lab(), 2);
    const failures = [join(host(0), { ...terms, rank: 0 }), join(host(1), { ...terms, rank: 1, size: 3 })].map(
      failureOf,
    );
    await expectAll(failures, {
      code: "MISMATCH",
      ranks: [0, 1],
      message: saying(/(?=.*rank 0 passed 2)(?=.*rank 1 passed 3)/),
    });
    await expectWorking(groupsOf(await joinAll(lab(), 2, terms)));
  });

  test("fails when a rank joins twice, naming both machines", async () => {
    const terms = { ...termsFor(lab(), 2), rank: 1 };
    const failures = [join(host(0), terms), join(host(1), terms)].map(failureOf);
    await expectAll(failures, { code: "MISMATCH", ranks: [1], message: saying(/joined twice(?=.*host0)(?=.*host1)/) });
  });

  test("times out naming the absent, on all that came; until then the recorder shows them", async () => {
    const terms = termsFor(lab(), 5);
    const patient = failureOf(join(host(1), { ...terms, rank: 2 }));
    await untilAwaited(terms.name, [0, 1, 3, 4]);
    expect(await recordOf(hostsOf(lab()), terms.name)).toMatchObject({
      joining: true,
      size: 5,
      ranks: [{ rank: 2, pid: process.pid }],
    });
    const hasty = failureOf(join(host(0), { ...terms, rank: 0, timeoutMs: 100 }));
    await expectAll([patient, hasty], {
      code: "TIMED_OUT",
      ranks: [1, 3, 4],
      message: saying("ranks 1, 3, 4 did not join"),
    });
    expect(await recordOf(hostsOf(lab()), terms.name)).toBeUndefined();
  });

  test("is cancelled by its signal, which the others hear of", async () => {
    const terms = termsFor(lab(), 3);
    const controller = new AbortController();
    const cancelled = failureOf(join(host(1), { ...terms, rank: 1, signal: controller.signal }));
    const other = failureOf(join(host(0), { ...terms, rank: 0 }));
    await untilAwaited(terms.name, [2]);
    controller.abort();
    expect(await cancelled).toMatchObject({ code: "CANCELLED" });
    expect(await other).toMatchObject({ code: "PEER_LOST", ranks: [1] });
    expect(await failureOf(join(host(0), { ...terms, rank: 0, signal: controller.signal }))).toMatchObject({
      code: "CANCELLED",
    });
  });

  test("says so when the rendezvous is down, or is no address", async () => {
    const terms = { ...termsFor(lab(), 2), rank: 0 };
    const rendezvous = lab().rendezvous.replace(/\.1:/, ".200:");
    expect(await failureOf(join(host(0), { ...terms, rendezvous }))).toMatchObject({
      code: "UNAVAILABLE",
      message: saying(`cannot reach the rendezvous at ${rendezvous}`),
    });
    expect(await failureOf(join(host(0), { ...terms, rendezvous: "a b" }))).toMatchObject({ code: "INVALID_ARGUMENT" });
  });

  test("makes a new group each time that a name is used, while the earlier ones go on", async () => {
    const terms = termsFor(lab(), 2);
    const clients = [await clientOf({ socket: host(0) }), await clientOf({ socket: host(1) })];
    // Neither rank waits for the other between joins.
    const [first, second] = await Promise.all(
      clients.map(async (client, rank) => {
        const groups = [];
        while (groups.length < 4) groups.push(await client.joinGroup({ ...terms, rank }));
        return groups;
      }),
    );
    first[0].abort();
    await Promise.all([1, 2, 3].map((turn) => expectWorking([first[turn], second[turn]])));
    expect(await failureOf(second[0].barrier())).toMatchObject({ code: "ABORTED" });
  });

  test("keeps jobs apart that use one name at once", async () => {
    const name = uniqueName();
    const jobs = await Promise.all(["41.0", "42.0"].map((job) => joinAll(lab(), 2, { name, job })));
    const buffers = [1, 2, 10, 20].map((value) => Int32Array.of(value));
    await Promise.all(jobs.flat().map(({ group }, index) => group.allreduce(buffers[index])));
    expect(buffers.map(([sum]) => sum)).toEqual([3, 3, 30, 30]);
  });
});

describe("placement", () => {
  test("dpu, the default, fails on a node with no card, and says why", async () => {
    const failure = await failureOf(join(host(2), { rank: 0, size: 1 }));
    expect(failure).toMatchObject({
      code: "UNAVAILABLE",
      message: saying(/no BlueField on its PCI bus.*placement "any"/),
    });
  });

  test.each([
    ["any", ["dpu", "dpu", "host"]],
    ["host", ["host", "host", "host"]],
  ] as const)("%s lets that node join, and every result says where it ran", async (placement, sides) => {
    const groups = groupsOf(await joinAll(lab(), 3, { placement }));
    for (const { members } of groups)
      expect(members).toMatchObject(
        sides.map((executedOn, rank) => ({ rank, node: `node${rank}`, side: "host", executedOn })),
      );
    expect((await Promise.all(groups.map((group) => group.barrier()))).map(({ executedOn }) => executedOn)).toEqual(
      sides,
    );
    await expectWorking(groups);
  });

  test("host is refused to a program on a DPU", async () => {
    expect(await failureOf(join(dpu(0), { rank: 0, size: 1, placement: "host" }))).toMatchObject({
      code: "INVALID_ARGUMENT",
    });
  });

  test("a group's ranks are spread evenly over their node's DPUs, whatever else runs there", async () => {
    const enginesOf = async (size: number) => {
      const name = uniqueName();
      await expectWorking(groupsOf(await joinAll(lab(), Array(size).fill(host(1)), { name })));
      return (await recordOf(hostsOf(lab()), name))!.ranks.map(({ engine }) => engine).sort();
    };
    expect([...(await enginesOf(1)), ...(await enginesOf(1))].sort()).toEqual(["dpu1", "dpu1-1"]);
    await enginesOf(1);
    expect(await enginesOf(4)).toEqual(["dpu1", "dpu1", "dpu1-1", "dpu1-1"]);
  });
});

describe("programs on DPUs", () => {
  test("are ranks like any other, and the table pairs each with the host ranks of its card", async () => {
    const name = uniqueName();
    const sockets = [host(0), dpu(0), host(1), host(1), dpu(1, 0), dpu(1, 1), host(2)];
    const groups = groupsOf(await joinAll(lab(), sockets, { name, placement: "any" }));
    const { ranks } = (await recordOf(agentsOf(lab()), name))!;
    const [onFirst, onSecond] = ranks[2].engine === "dpu1" ? [2, 3] : [3, 2];
    const partners = [[1], [0], [], [], [onFirst], [onSecond], []];
    [partners[onFirst], partners[onSecond]] = [[4], [5]];
    const sides = ["host", "dpu", "host", "host", "dpu", "dpu", "host"];
    for (const { members } of groups)
      expect(members).toMatchObject(sides.map((side, rank) => ({ side, partners: partners[rank] })));
    await expectWorking(groups);
  });

  test("splitBySide gives the hosts' group and the DPUs'", async () => {
    const ranks = await joinAll(lab(), [dpu(1), host(0), dpu(0), host(1)]);
    const sides = await Promise.all(ranks.map(({ group }) => group.splitBySide()));
    const tables = sides.map(({ members }) => members.map(({ side, node }) => `${side} ${node}`));
    const [ofDpus, ofHosts] = [
      ["dpu node1", "dpu node0"],
      ["host node0", "host node1"],
    ];
    expect(tables).toEqual([ofDpus, ofHosts, ofDpus, ofHosts]);
    await Promise.all([expectWorking([sides[0], sides[2]]), expectWorking([sides[1], sides[3]])]);
  });
});

describe("split", () => {
  test("orders each color by key and then by rank, and leaves out a rank with no color", async () => {
    const parents = groupsOf(await joinAll(lab(), 6, { placement: "any" }));
    const choices = [
      [7, 5],
      [0, 0],
      [7, -1],
      [undefined, 0],
      [7, 5],
      [0, 0],
    ];
    const groups = await Promise.all(parents.map((group, rank) => group.split(choices[rank][0], choices[rank][1])));
    expect(groups.map((group) => group && `${group.rank} of ${group.size}`)).toEqual([
      "1 of 3",
      "0 of 2",
      "0 of 3",
      undefined,
      "2 of 3",
      "1 of 2",
    ]);
    expect(groups[0]!.members.map(({ executedOn }) => executedOn)).toEqual(["host", "dpu", "dpu"]);
    await Promise.all(
      [
        [0, 2, 4],
        [1, 5],
      ].map((ranks) => expectWorking(ranks.map((rank) => groups[rank]!))),
    );
    await expectWorking(parents);
  });

  test("several may be in flight, may nest, and outlive their parent", async () => {
    const parents = groupsOf(await joinAll(lab(), 2));
    const copy = (groups) => Promise.all(groups.map((group) => group.split(0, -group.rank)));
    const [first, second] = await Promise.all([copy(parents), copy(parents)]);
    parents[0].abort();
    await Promise.all(parents.map((group) => group.leave()));
    const nested = await copy(first);
    expect([first, second, nested].map(([{ rank }]) => rank)).toEqual([1, 1, 0]);
    await Promise.all([first, second, nested].map(expectWorking));
  });

  test("is matched like any call: a bad color or another collective fails it on all, and the group survives", async () => {
    const groups = groupsOf(await joinAll(lab(), 2));
    await expectAll([groups[0].split(0), groups[1].split(-1)].map(failureOf), { code: "INVALID_ARGUMENT", ranks: [1] });
    await expectAll([groups[0].split(0), groups[1].barrier()].map(failureOf), { code: "MISMATCH" });
    await expectWorking(groups);
  });
});
