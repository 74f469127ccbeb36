import { expect, test } from "vitest";
import { makeTable as make } from "../../../../core/groups/join/table.js";
import { membersOf } from "../../../../core/sessions/joined.js";
import { Side } from "../../../../common/api.js";
import { Agent } from "../../../../common/agents/internal.js";

const agent = (side: Side, node: string, more = {}) =>
  Agent.create({
    bootId: `${node} ${side}`,
    side,
    node,
    name: node,
    address: "198.18.0.1:10000",
    network: node,
    ...more,
  });
const ON_LOOPBACK = { address: "127.0.0.1:10000", interfaces: "lo (127.0.0.1), ib0 (no address)" };

const location = (home: Agent, engine = home, tuning = {}) => ({
  home,
  engine,
  tuning: { chunkBytes: 1024, window: 4, eagerBytes: 64, ...tuning },
});
const makeTable = (sites) => make("id", sites);

test("each tuning value is the least that any rank proposed", () => {
  const [a, b] = [agent(Side.HOST, "a"), agent(Side.HOST, "b")];
  const { tuning } = makeTable([location(a, a, { window: 1 }), location(b, b, { eagerBytes: 0, chunkBytes: 4096 })]);
  expect(tuning).toEqual({ chunkBytes: 1024, window: 1, eagerBytes: 0 });
});

test.each(["home", "engine"])("a loopback address of a rank's %s is not advertised to another machine", (role) => {
  const [host, dpu] = [Side.HOST, Side.DPU].map((side, index) =>
    agent(side, "a", index === (role === "home" ? 0 : 1) ? ON_LOOPBACK : {}),
  );
  expect(() => makeTable([location(host, dpu), location(agent(Side.HOST, "b"))])).toThrow(
    expect.objectContaining({
      code: "INVALID_ARGUMENT",
      message: expect.stringMatching(/loopback address 127.0.0.1:10000.*network\.fabric.*ib0 \(no address\)/),
    }),
  );
});

test("a loopback address serves agents that share that interface", () => {
  const shared = { ...ON_LOOPBACK, network: "one" };
  expect(
    makeTable([location(agent(Side.HOST, "a", shared)), location(agent(Side.HOST, "b", shared))]).agents,
  ).toHaveLength(2);
});

test("a host rank that runs on its own agent is the partner of every DPU rank of its node", () => {
  const [host, dpu, spare] = [agent(Side.HOST, "a"), agent(Side.DPU, "a"), agent(Side.DPU, "a", { bootId: "spare" })];
  const table = makeTable([
    location(host),
    location(host, dpu),
    location(dpu),
    location(spare),
    location(agent(Side.DPU, "b")),
  ]);
  expect(membersOf(table).map(({ partners }) => partners)).toEqual([[2, 3], [2], [0, 1], [0], []]);
});
