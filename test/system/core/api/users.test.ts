// Several local users at one agent. Needs root, to connect under other uids.
import { spawnSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { connect } from "node:net";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { system } from "../../../../core/native/system.js";
import { Collective, DataType, NodeService } from "../../../../common/api.js";
import {
  RawLane,
  RawStream,
  inline,
  joinOf,
  localChannel,
  rpc,
  sumOf,
  useBystander,
} from "../../../unit/core/api/raw.js";
import { UnaryRank, within } from "../../../unit/core/api/unary.js";
import { range, uniqueName, useLab } from "../../../support/cluster.js";

const [ROOT, NOBODY, NAMELESS] = [0, 65534, 54321];
const SESSIONS = 4;

const lab = useLab({ nodes: 1, config: { limits: { sessions: SESSIONS } } });
const socket = () => lab().nodes[0].host.socket;
useBystander(lab);
beforeAll(() => chmodSync(lab().folder, 0o711));

/** The kernel tells the agent the effective uid under which a connection was made. */
async function as<Result>(uid: number, connecting: () => Promise<Result>): Promise<Result> {
  process.seteuid!(uid);
  try {
    return await connecting();
  } finally {
    process.seteuid!(ROOT);
  }
}

const laneOf = (uid: number) => as(uid, () => RawLane.open(socket()));
const channelOf = (uid: number) =>
  as(uid, async () => {
    const channel = localChannel(socket());
    await rpc(channel, NodeService.getStatus);
    return channel;
  });

test("a token opens its segment for its own user, and for no other, not even root", async () => {
  const session = new RawStream(await channelOf(NOBODY));
  const { token } = (await session.ask({ allocate: { segment: 1, length: 8 } })).allocated;
  for (const uid of [NAMELESS, ROOT]) {
    const reply = await (await laneOf(uid)).ask({ open: { token } });
    expect(reply).toMatchObject({ code: "PERMISSION_DENIED", descriptor: undefined });
  }
  const { descriptor } = await (await laneOf(NOBODY)).ask({ open: { token } });
  expect(descriptor).toBeGreaterThan(2);
  system().close(descriptor!);
});

test("groups of one name stay apart; root lists them all, and the others only their own", async () => {
  const { join } = joinOf(2);
  const ranks = [];
  for (const [uid, value] of [
    [NOBODY, 1],
    [NAMELESS, 10],
  ]) {
    ranks.push({ session: await laneOf(uid), value, rank: 0 });
    ranks.push({ session: new RawStream(await channelOf(uid)), value, rank: 1 });
  }
  // In this order, the first two would make a group if users were not told apart.
  const sums = [0, 3, 1, 2].map(async (index) => {
    const { session, value, rank } = ranks[index];
    await session.ask({ join: { ...join, rank } });
    return (await session.ask(sumOf(inline(value)))).result.data[0];
  });
  expect(await Promise.all(sums)).toEqual([2, 20, 2, 20]);

  const owners = async (uid: number) =>
    (await rpc(await channelOf(uid), NodeService.listGroups)).groups.map(({ user }) => user).sort();
  expect(await owners(NOBODY)).toEqual(["nobody"]);
  expect(await owners(NAMELESS)).toEqual([`uid:${NAMELESS}`]);
  expect(await owners(ROOT)).toEqual(["nobody", "root", `uid:${NAMELESS}`]);
});

test("another user's unary calls neither join, repeat nor end a group, and cannot name its memory", async () => {
  const terms = { group: uniqueName(), size: 2, collective: Collective.ALLREDUCE, sequence: 0 };
  const rankOf = async (uid: number, rank: number) => new UnaryRank(await channelOf(uid), { ...terms, rank });
  const [first, second, stranger] = [
    await rankOf(NAMELESS + 2, 0),
    await rankOf(NAMELESS + 2, 1),
    await rankOf(ROOT, 1),
  ];
  const { path } = await second.allocate(8);
  const waiting = first.call({ values: [1] });
  const intrude = async () => (await stranger.call({ values: [2] }, within(500))).status;
  expect(await intrude()).toBe("DEADLINE_EXCEEDED");
  expect(await Promise.all([waiting, second.call({ values: [2] })])).toMatchObject([{ values: [3] }, { values: [3] }]);
  await stranger.leave();
  expect(await intrude()).toBe("DEADLINE_EXCEEDED");
  expect((await stranger.call({ type: DataType.U8, buffer: { path, length: 8 } })).status).toBe("NOT_FOUND");
  await stranger.leave();
  const next = [first, second].map((rank) => rank.call({ sequence: 1, values: [4] }));
  expect(await Promise.all(next)).toMatchObject([{ values: [8] }, { values: [8] }]);
  await Promise.all([first.leave(), second.leave()]);
});

test("a shared file opens for its own user, and for no other in the agent's group or in that user's", async () => {
  const session = new RawStream(await channelOf(NOBODY));
  const { path } = (await session.ask({ allocate: { segment: 1, length: 8, file: true } })).allocated;
  const tries = (uid: number, gid: number, script: string) =>
    spawnSync("sh", ["-c", script, path], { uid, gid, cwd: "/" }).status === 0;
  expect(tries(NOBODY, NOBODY, 'printf ab 1<>"$0"')).toBe(true);
  expect(Buffer.from((await session.ask({ read: { range: { segment: 1, length: 2 } } })).data).toString()).toBe("ab");
  for (const gid of [ROOT, NOBODY]) {
    for (const script of ['cat "$0"', ': >>"$0"', 'rm -f "$0"'])
      expect(tries(NAMELESS, gid, script), script).toBe(false);
  }
  expect(tries(NOBODY, NOBODY, 'chmod 666 "$0"')).toBe(false);
});

test("one user's sessions and idle connections leave room for another's", async () => {
  const greedy = NAMELESS + 1;
  const codes = [];
  for (let count = 0; count <= SESSIONS; count++) codes.push((await (await laneOf(greedy)).ask({ ping: {} })).code);
  expect(codes).toEqual([...Array(SESSIONS).fill("OK"), "RESOURCE_EXHAUSTED"]);

  const flood = await as(greedy, async () =>
    range(200).map(() =>
      connect(socket())
        .on("error", () => {})
        .resume(),
    ),
  );
  onTestFinished(() => flood.forEach((connection) => connection.destroy()));
  await expect.poll(() => flood.filter(({ destroyed }) => !destroyed).length, { timeout: 5000 }).toBe(SESSIONS + 64);
  for (const session of [await laneOf(NOBODY), new RawStream(await channelOf(NOBODY))]) {
    expect((await session.ask({ ping: {} })).code).toBe("OK");
  }
});
