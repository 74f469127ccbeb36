// What a rank that skips libofframp can do to its DPU: nothing but fail its own calls.
import fc from "fast-check";
import { expect, test } from "vitest";
import { Collective, DataType } from "../../../../../common/api.js";
import { MAX_CALLS_IN_FLIGHT } from "../../../../../common/limits.js";
import {
  TRANSPORTS,
  RawLane,
  descriptorCount,
  encode,
  inRange,
  inline,
  joinOf,
  residentBytes,
  sumOf,
  useBystander,
} from "../../api/raw.js";
import { clientOf, failureOf, range, uniqueName, useLab } from "../../../../support/cluster.js";
import { RawDirect, admitOf, admitted, pointer, recordOf } from "./raw.js";

const USER_CALLS = 1500;
const lab = useLab({ nodes: 1, config: { limits: { calls: USER_CALLS } } });
useBystander(lab);
const socket = () => lab().nodes[0].host.socket;
const call = (more: object, sequence = 0) => ({ call: { ...sumOf(inline(1), sequence).call, ...more } });
const zeros = (length: number) => ({ place: { $case: "zeros", zeros: length } });

/** Rank 0 is raw, and rank 1 an ordinary client. */
async function pair() {
  const name = uniqueName();
  const client = await clientOf({ socket: socket() });
  const [raw, group] = await Promise.all([
    admitted(socket(), joinOf(2, { name })),
    client.joinGroup({ name, rank: 1, size: 2, job: "", rendezvous: "" }),
  ]);
  return { ...raw, group };
}

test("a malformed call is refused by name on every rank, and the group goes on", async () => {
  const { lane, group } = await pair();
  const wrongs: [object, string, RegExp][] = [
    [{ collective: 99 }, "INVALID_ARGUMENT", /the collective is/],
    [{ collective: Collective.SPLIT }, "INVALID_ARGUMENT", /the collective is/],
    [{ type: DataType.I32 }, "INVALID_ARGUMENT", /not a whole number/],
    [{ op: 77 }, "INVALID_ARGUMENT", /the op is/],
    [{ collective: Collective.BROADCAST, root: 2 }, "INVALID_ARGUMENT", /no rank 2/],
    [{ into: zeros(2) }, "INVALID_ARGUMENT", /into has 2 elements/],
    [{ collective: Collective.ALLGATHER, counts: [2 ** 52, 1] }, "INVALID_ARGUMENT", /counts add up/],
    [{ buffer: zeros(2 ** 40) }, "INVALID_ARGUMENT", /travels inline/],
    [{ buffer: pointer(4096, 8) }, "INVALID_ARGUMENT", /travels inline/],
    [{ buffer: pointer(4096, 2 ** 52) }, "RESOURCE_EXHAUSTED", /larger than its host's memory/],
    [{ timeoutMs: 2 ** 40 }, "INVALID_ARGUMENT", /the timeout is/],
    [{ sequence: 0 }, "INVALID_ARGUMENT", /sequence is 0/],
    [{ sequence: 2 ** 50 }, "INVALID_ARGUMENT", /sequence is/],
  ];
  for (const [sequence, [more, code, message]] of wrongs.entries()) {
    const [reply, other] = await Promise.all([
      lane.ask(call(more, sequence)),
      failureOf(group.allreduce(Uint8Array.of(1))),
    ]);
    expect(reply).toMatchObject({
      code,
      message: expect.stringMatching(message),
      error: { ranks: [0], refused: true },
    });
    expect(other).toMatchObject({ code, ranks: [0] });
  }
  const [reply] = await Promise.all([lane.ask(sumOf(inline(2), wrongs.length)), group.allreduce(Uint8Array.of(3))]);
  expect([...reply.result.data]).toEqual([5]);
});

test("a lane reaches only the groups that its own session has had admitted", async () => {
  const { lane: victim, group } = await pair();
  const waiting = victim.ask(sumOf(inline(2)));
  const { session, lane } = await admitted(socket(), { join: { ...joinOf(1).join, group: 1 } });
  await session.ask({ join: { ...joinOf(1).join, group: 2 } });
  for (const number of [0, 2, 3, 2 ** 32 - 1]) expect((await lane.ask(call({ group: number }))).code).toBe("NOT_FOUND");
  expect((await session.ask(admitOf(3))).code).toBe("NOT_FOUND");
  // Its group 1 is its own, and the id of the victim's call means nothing on its lane.
  expect([...(await lane.ask(sumOf(inline(9)))).result.data]).toEqual([9]);
  await lane.ask({ cancel: { request: 1 } });
  await session.ask({ leave: { group: 1 } });
  await expect.poll(async () => (await lane.ask(sumOf(inline(9), 1))).code).toBe("NOT_FOUND");
  await group.allreduce(Uint8Array.of(3));
  expect([...(await waiting).result.data]).toEqual([5]);
});

test("a DPU touches no process that has not mapped its gate", async () => {
  const { lane, group } = await pair();
  expect(await lane.ask({ ping: {} })).toMatchObject({
    code: "PERMISSION_DENIED",
    message: expect.stringMatching(/cannot reach/),
  });
  const [reply, other] = await Promise.all([
    lane.ask(sumOf(pointer(2 ** 40, 2 ** 16))),
    failureOf(group.allreduce(new Uint8Array(2 ** 16))),
  ]);
  expect([reply.code, other.code, other.ranks]).toEqual(["PEER_LOST", "PEER_LOST", [0]]);
});

test.each([
  ["a request that only a host answers", recordOf(1, encode(2, joinOf(1)))],
  ["a segment", recordOf(1, encode(2, sumOf(inRange(1, 0, 8), 1)))],
  ["the id of a pending call", recordOf(1, encode(1, sumOf(inline(1), 1)))],
  ["bytes that are no request", recordOf(1, Buffer.from([255, 255]))],
  ["too long a request", recordOf(1, undefined, 2 ** 20)],
  ...range(11).map((kind): [string, Buffer] => [`a record of kind ${kind + 2}`, recordOf(kind + 2, Buffer.alloc(16))]),
])("%s closes the lane, and ends a group that it has a call on", async (_, bytes) => {
  const { session, lane, group } = await pair();
  void lane.ask(sumOf(inline(1)));
  lane.socket.write(bytes);
  await lane.ended;
  const error = await failureOf(group.barrier());
  expect(error).toMatchObject({ code: "PEER_LOST", ranks: [0], message: expect.stringMatching(/broke the protocol/) });
  expect((await session.ask({ laneLost: { group: 1, reason: "gone" } })).message).toBe(error.message);
});

test("a session whose lane has closed gets a new one for its next group", async () => {
  const { session, lane } = await admitted(socket());
  lane.socket.write(recordOf(2));
  await lane.ended;
  expect(await session.ask({ laneLost: { group: 1, reason: "gone" } })).toMatchObject({
    code: "PEER_LOST",
    message: expect.stringMatching(/its lane to dpu0 broke: gone/),
  });
  await session.ask({ join: { ...joinOf(1).join, group: 2 } });
  await session.ask({ join: { ...joinOf(1).join, group: 3 } });
  const replies = await Promise.all([2, 3].map((group) => session.ask(admitOf(group))));
  expect(replies.map(({ admitted }) => admitted.opened).sort()).toEqual([false, true]);
  const second = new RawDirect(replies.find(({ descriptor }) => descriptor)!.descriptor!);
  for (const group of [2, 3]) expect((await second.ask(call({ group }))).code).toBe("OK");
});

test("a rank and a user each have a limit on pending calls", async () => {
  const ranks = await Promise.all([pair(), pair()]);
  const fill = async ({ lane }: (typeof ranks)[0], count: number) => {
    const replies = range(count + 1).map((sequence) => lane.ask(sumOf(inline(1), sequence)));
    const refusal = await replies.at(-1)!;
    expect(lane.replies).toHaveLength(1);
    return `${refusal.code}: ${refusal.message}`;
  };
  expect(await fill(ranks[0], MAX_CALLS_IN_FLIGHT)).toMatch(/^RESOURCE_EXHAUSTED: a rank may have 1024 calls/);
  expect(await fill(ranks[1], USER_CALLS - MAX_CALLS_IN_FLIGHT)).toMatch(/^RESOURCE_EXHAUSTED: limits.calls is 1500/);
  for (const { session } of ranks) session.close();
  await Promise.all(ranks.map(({ lane }) => lane.ended));
  const { lane } = await admitted(socket());
  await expect.poll(async () => (await lane.ask(sumOf(inline(1), lane.replies.length))).code).toBe("OK");
});

test("a rank that does not read its answers costs its DPU bounded memory, and loses none", async () => {
  const { lane } = await admitted(socket());
  const { pid } = lab().nodes[0].dpu!;
  const before = residentBytes(pid);
  lane.setReading(false);
  // The answers come to 250 MiB.
  const count = 8000;
  for (const sequence of range(count)) lane.send(encode(sequence + 1, sumOf(zeros(32 * 1024), sequence)));
  const other = await admitted(socket());
  for (const sequence of range(200)) await other.lane.ask(sumOf(inline(1), sequence));
  expect(residentBytes(pid) - before).toBeLessThan(192 * 2 ** 20);
  lane.setReading(true);
  await expect.poll(() => lane.replies.length).toBe(count);
  expect(new Set(lane.replies.map(({ code }) => code))).toEqual(new Set(["OK"]));
});

test("mutated calls harm no agent, and leave no descriptor behind", async () => {
  const { host, dpu } = lab().nodes[0];
  const counts = () => [host, dpu!].map(({ pid }) => descriptorCount(pid));
  const before = counts();
  const valid = [
    sumOf(inline(1, 2, 3, 4)),
    call({ buffer: pointer(2 ** 40, 2 ** 16), into: pointer(2 ** 41, 2 ** 16) }),
    call({ collective: Collective.ALLTOALL, counts: [1], receiveCounts: [1], into: zeros(1), algorithm: "pairwise" }),
    call({ collective: Collective.RECEIVE, root: 0, tag: 3, timeoutMs: 20 }),
    call({ collective: Collective.SEND, root: 0, buffer: pointer(8, 2 ** 16), timeoutMs: 20 }),
    call({ refusal: { code: 4, message: "no" } }),
  ].map((body) => encode(1, body));
  const mutation = fc.tuple(
    fc.constantFrom(...valid),
    fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 }),
  );
  const outcomes = new Set<string>();
  for (const [bytes, changes] of fc.sample(mutation, { seed: 13, numRuns: 100 })) {
    const mutated = Buffer.from(bytes);
    // The id and the length stay, or nearly all would fail at once.
    for (const [at, value] of changes) mutated[4 + (at % (mutated.length - 4))] = value;
    const { session, lane } = await admitted(socket());
    lane.send(mutated);
    // Some calls wait for ever. A cancel sent at once would overtake the calls that succeed.
    const cancelling = setTimeout(() => lane.send(encode(2, { cancel: { request: 1 } })), 500);
    await expect
      .poll(() => lane.replies.some(({ id }) => id === 1) || lane.socket.destroyed, { interval: 2 })
      .toBe(true);
    clearTimeout(cancelling);
    outcomes.add(lane.replies.find(({ id }) => id === 1)?.code ?? "CLOSED");
    session.close();
    await lane.ended;
  }
  expect([...outcomes]).toEqual(expect.arrayContaining(["OK", "INVALID_ARGUMENT", "NOT_FOUND", "CLOSED"]));
  await expect.poll(() => counts().every((count, at) => count <= before[at])).toBe(true);
});

test.each(TRANSPORTS)("on %s to the host, a pointer is refused", async (_, open) => {
  const session = await open(socket());
  await session.ask(joinOf(1));
  expect(await session.ask(sumOf(pointer(4096, 2 ** 16)))).toMatchObject({
    code: "INVALID_ARGUMENT",
    message: expect.stringMatching(/only a direct lane/),
  });
});

test("a library of another version is told so, and its calls go through the host", async () => {
  const session = await RawLane.open(socket());
  await session.ask(joinOf(1));
  expect((await session.ask(admitOf(1, { version: 99 }))).message).toMatch(/direct version 99/);
  expect([...(await session.ask(sumOf(inline(4)))).result.data]).toEqual([4]);
});
