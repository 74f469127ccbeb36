// Several local users at one agent. Needs root, to connect under other uids.
import { chmodSync } from "node:fs";
import { connect } from "node:net";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { system } from "../../core/native/system.js";
import { NodeService } from "../../proto/api.js";
import { RawLane, RawStream, inline, joinOf, localChannel, rpc, sumOf, useBystander } from "../core/api/raw.js";
import { range, useLab } from "../support/cluster.js";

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
