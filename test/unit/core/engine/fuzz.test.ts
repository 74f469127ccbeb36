// A faulty agent at the far end of a link costs that link or that group, and nothing more. The victims are the real
// engine and the real port, in this process, so that an exception that escapes them fails the run.
// FUZZ_SEED chooses other cases, and FUZZ_RUNS sets how many.
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { EnginePort } from "../../../../core/groups/engine-port.js";
import { Link } from "../../../../core/links/link.js";
import { Collective, ErrorCode } from "../../../../common/api.js";
import { Agent } from "../../../../common/agents/internal.js";
import { connection, linkPair } from "../links/support.js";
import { THOROUGH } from "../../../support/thorough.js";
import { encode, scripts, type Step } from "./frames.js";
import { BYTES, engineNamed, memberOf, newGroupId, SIGNATURE, tableOf } from "./support.js";

const RUNS = {
  seed: Number(process.env.FUZZ_SEED ?? 1),
  numRuns: Number(process.env.FUZZ_RUNS ?? (THOROUGH ? 400 : 200)),
};
/** One frame of the largest size, and room for garbage. */
const MAX_GROWTH_BYTES = 400 * 2 ** 20;

const victim = engineNamed("victim");
const faulty = Agent.create({ bootId: "faulty" });
let bystanders: ReturnType<typeof memberOf>[];

beforeAll(async () => {
  const friend = engineNamed("friend");
  const [near, far] = await linkPair("tcp", victim.plane, friend.plane);
  victim.fabric.peer(friend.agent).connect(near);
  friend.fabric.peer(victim.agent).connect(far);
  const table = tableOf(victim.agent, friend.agent);
  bystanders = [victim, friend].map(({ port }, rank) => memberOf(table, rank, port));
  await Promise.all(bystanders.map(({ attach }) => attach()));
  return () => near.close("the tests are over");
});

/** Links keep what they read outside the heap. */
const footprint = () => process.memoryUsage.rss();
let sums = 0;

/** A link whose far end plays a script and hangs up. The bystanders' group must then still work. */
async function faultyLink() {
  const [fd, socket] = await connection();
  const link = Link.over(victim.plane, "tcp", fd, false);
  const play = async (script: Step[], group: string, region = 0) => {
    const before = footprint();
    socket.resume().end(Buffer.concat(script.map((step) => encode(step, group, region))));
    await new Promise((closed) => socket.once("close", closed));
    expect(footprint() - before).toBeLessThan(MAX_GROWTH_BYTES);
    expect(link.closure).toBeDefined();

    const value = sums++;
    bystanders.forEach(({ data }, rank) => data.fill(value + rank));
    for (const { error } of await Promise.all(bystanders.map(({ call }) => call(Collective.ALLREDUCE)))) {
      expect(error).toBeUndefined();
    }
    for (const { data } of bystanders) expect(data.every((sum) => sum === 2 * value + 1)).toBe(true);
  };
  return { link, play };
}

/** Plays a script while a rank has a call of every sort pending. Each must be answered. */
async function playAt(rank: ReturnType<typeof memberOf>, play: () => Promise<void>) {
  const { ALLREDUCE, RECEIVE, SEND } = Collective;
  const calls = [rank.call(ALLREDUCE), rank.call(ALLREDUCE, true), rank.call(RECEIVE, true), rank.call(SEND)];
  const rooms = [BYTES, 16, 16, BYTES];
  await play();
  for (const [index, { error, output, length }] of (await Promise.all(calls)).entries()) {
    if (!error) expect(Math.max(output.length, length)).toBeLessThanOrEqual(rooms[index]);
  }
  await rank.membership.leave();
  rank.region.release();
}

const fuzz = (script: fc.Arbitrary<Step[]>, run: (script: Step[]) => Promise<void>) =>
  fc.assert(fc.asyncProperty(script, run), { ...RUNS, timeout: 30_000, endOnFailure: true });

test("an engine survives a faulty host agent", () =>
  fuzz(
    scripts(
      ["submit", "submit", "submit", "submit", "attach", "detach", "inspect", "end", "derive", "formed"],
      ["attach"],
    ),
    async (script) => {
      const { link, play } = await faultyLink();
      victim.engine.serve(link);
      await play(script, newGroupId());
      victim.fabric.peer(faulty).lose("the case is over");
    },
  ));

test("an engine survives a faulty engine, and answers its ranks", () =>
  fuzz(
    scripts([
      "round",
      "round",
      "control",
      "reserveToken",
      "pull",
      "abandon",
      "rts",
      "fin",
      "progressQuery",
      "progressReply",
      "departure",
      "deriveStep",
      "end",
    ]),
    async (script) => {
      const { link, play } = await faultyLink();
      victim.fabric.peer(faulty).connect(link);
      const table = tableOf(victim.agent, faulty);
      const rank = memberOf(table, 0, victim.port);
      await rank.attach();
      await playAt(rank, () => play(script, table.id));
    },
  ));

test("a host's port survives a faulty DPU, and answers its ranks", () =>
  fuzz(scripts(["complete", "complete", "attached", "inspection", "end"]), async (script) => {
    const { link, play } = await faultyLink();
    const table = tableOf(faulty, victim.agent);
    const rank = memberOf(table, 0, new EnginePort(link, () => faulty));
    const attaching = rank.attach();
    await playAt(rank, () => play(script, table.id, rank.region.id));
    await attaching;
  }));

const ATTACH = {
  table: { agents: [victim.agent], locations: [{}], locationIndexes: [0], tuning: { chunkBytes: 4096, window: 2 } },
};

test.each([
  ["a bad chunk size", { chunkBytes: 0, window: 2 }],
  ["a bad tuning", { chunkBytes: 64, window: 2 ** 26 }],
])("a table with %s closes the link", async (what, tuning) => {
  const { link, play } = await faultyLink();
  victim.engine.serve(link);
  await play([{ body: { $case: "attach", attach: { table: { ...ATTACH.table, tuning } } } }], newGroupId());
  expect(link.closure!.reason).toContain(what);
});

test("an RTS whose length cannot be encoded is a mismatch, and the link to the rank's host stays up", async () => {
  const { link, play } = await faultyLink();
  victim.fabric.peer(faulty).connect(link);
  const table = tableOf(victim.agent, faulty);
  const rank = memberOf(table, 0, victim.port);
  await rank.attach();
  const receive = rank.call(Collective.RECEIVE, true);
  const rts = { id: 1, sender: 1, type: SIGNATURE.type, count: Number.MAX_SAFE_INTEGER };
  await playAt(rank, () => play([{ body: { $case: "rts", rts } }], table.id));
  expect([(await receive).error?.code, victim.port.link.closure]).toEqual([ErrorCode.MISMATCH, undefined]);
});

test.each([
  ["a progress query of too many engines", [{ $case: "progressQuery", progressQuery: { span: 2 ** 32 - 1 } }]],
  ["a call too far ahead", [{ $case: "round", round: { sequence: 2 ** 20 } }]],
  ["a step past the last", [{ $case: "round", round: { step: 1 } }]],
  ["the departure of an unknown rank", [{ $case: "departure", departure: { ranks: [2] } }]],
  ["a reserve token for no call", [{ $case: "reserveToken", reserveToken: { sequence: 2 } }]],
  ["a bad pull", [{ $case: "pull", pull: { id: 0, length: 1 } }]],
  ["an RTS from an unknown rank", [{ $case: "rts", rts: { sender: 2 } }]],
])("the group ends with: %s", async (what, bodies) => {
  const { link, play } = await faultyLink();
  victim.fabric.peer(faulty).connect(link);
  const table = tableOf(victim.agent, faulty);
  const rank = memberOf(table, 0, victim.port);
  await rank.attach();
  await playAt(rank, () =>
    play(
      bodies.map((body) => ({ body })),
      table.id,
    ),
  );
  expect(rank.membership.error!.message).toContain(what);
});
