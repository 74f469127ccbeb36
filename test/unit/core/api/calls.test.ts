// Collectives.Call and CallStream.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { compressionAlgorithms } from "@grpc/grpc-js";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Collective, DataType, NodeService, ReduceOp, Side } from "../../../../common/api.js";
import { MAX_INLINE_BYTES, MAX_MESSAGE_BYTES } from "../../../../common/limits.js";
import { packagePath } from "../../../../common/versions.js";
import { range, useLab } from "../../../support/cluster.js";
import { NAMES, assertReducedPeriodic, modelOf } from "../../../support/model.js";
import { bytesOf } from "../../../support/oracle.js";
import { RawStream, inline, localChannel, rpc, sumOf, tlsChannel, useBystander } from "./raw.js";
import { UnaryRank, unaryRanks, within, type Answer } from "./unary.js";

const lab = useLab({ nodes: 2 });
useBystander(lab);

const socket = (node = 0) => lab().nodes[node].host.socket;
const failed = (status: string, ranks: number[], message: RegExp) => ({
  status,
  ranks,
  message: expect.stringMatching(message),
});
const onAll = (ranks: UnaryRank[], request: (rank: number) => object) =>
  Promise.all(ranks.map((one, rank) => one.call(request(rank))));

/** Two ranks that have made call 0. */
async function pair(more = {}): Promise<UnaryRank[]> {
  const ranks = unaryRanks(lab(), 2, more);
  expect(await onAll(ranks, () => ({ values: [0.5] }))).toMatchObject([{ values: [1] }, { values: [1] }]);
  return ranks;
}

const recordOf = async ({ channel, terms }: UnaryRank) =>
  (await rpc(channel, NodeService.listGroups)).groups.find(({ name }) => name === (terms as any).group);
const untilWaitingFor = (rank: UnaryRank, ranks: number[]) =>
  expect.poll(async () => (await recordOf(rank))?.awaitedRanks).toEqual(ranks);

const leases = async (node: number) =>
  (await rpc(localChannel(socket(node)), NodeService.listLimits)).limits.find(({ name }) => name === "limits.sessions")
    ?.used ?? 0;

test("every collective gives the model's result, inline and streamed", async () => {
  const ranks = unaryRanks(lab(), 3);
  const cases = fc.record({
    name: fc.constantFrom(...NAMES),
    root: fc.nat(2),
    count: fc.constantFrom(0, 1, 7, 9000, 300_001),
    uneven: fc.option(
      fc.array(fc.array(fc.nat(12_000), { minLength: 3, maxLength: 3 }), { minLength: 3, maxLength: 3 }),
      { freq: 2 },
    ),
    streamed: fc.boolean(),
    pieceBytes: fc.integer({ min: 50_000, max: 2 ** 21 }),
    seed: fc.nat(1000),
  });
  let sequence = 0;
  const agrees = fc.asyncProperty(cases, async ({ uneven, streamed, pieceBytes, ...spec }) => {
    const blocks = spec.name === "alltoall" ? "matrix" : /gather|catter/.test(spec.name) && "counts";
    const parts = modelOf(
      { ...spec, type: "i32", ...(uneven && blocks && { [blocks]: blocks === "matrix" ? uneven : uneven[0] }) },
      3,
    );
    const collective = Collective[spec.name.replace("reduceScatter", "reduce_scatter").toUpperCase()];
    const calls = parts.map(({ input, sources, options }, rank) => {
      const { root, counts, receiveCounts } = options as any;
      const request = {
        sequence,
        collective,
        type: DataType.I32,
        root,
        counts,
        receiveCounts,
        receiveCount: sources?.[0]?.length,
      };
      const data = input ? bytesOf(input) : new Uint8Array();
      const pieces = range(Math.ceil(data.length / pieceBytes)).map((at) =>
        data.subarray(at * pieceBytes, (at + 1) * pieceBytes),
      );
      return streamed ? ranks[rank].stream(request, pieces) : ranks[rank].call({ ...request, data });
    });
    for (const [rank, answer] of (await Promise.all(calls)).entries()) {
      expect({ ...answer, data: 0 }).toMatchObject({ status: "OK", sequence, executedOn: Side.DPU });
      const { sources = [], reduction } = parts[rank];
      if (reduction && sources.length > 0)
        assertReducedPeriodic(new Int32Array(new Uint8Array(answer.data).buffer), sources, reduction);
      else expect(Buffer.concat(sources.map(bytesOf)).equals(answer.data)).toBe(true);
    }
    sequence++;
  });
  await fc.assert(agrees, { seed: 16, numRuns: 60, endOnFailure: true });
});

test("a unary rank joins a session's rank in one group, over TLS and with compression too", async () => {
  const [{ terms }] = unaryRanks(lab(), 2) as any;
  const [ca, cert, key] = ["ca", "cert", "key"].map((file) => readFileSync(lab().tls[file], "utf8"));
  const remote = new UnaryRank(tlsChannel(lab().nodes[0].host.address, { ca, cert, key }), terms);
  const session = new RawStream(
    localChannel(socket(1), { "grpc.default_compression_algorithm": compressionAlgorithms.gzip }),
  );
  void session.ask({ join: { ...terms, group: 1, name: terms.group, rank: 1 } });
  const [answer, reply] = await Promise.all([
    remote.call({ type: DataType.U8, data: Buffer.of(1, 2) }),
    session.ask(sumOf(inline(10, 20))),
  ]);
  expect([[...answer.data], [...reply.result.data]]).toEqual([
    [11, 22],
    [11, 22],
  ]);
  expect(await remote.allocate(8)).toMatchObject(failed("FAILED_PRECONDITION", [], /Unix socket/));
});

describe("a retry", () => {
  test("gets the same result, and the next call pairs with the next", async () => {
    const ranks = await pair();
    const first = await onAll(ranks, (rank) => ({ sequence: 1, values: [rank + 1] }));
    const ahead = ranks[1].call({ sequence: 2, values: [100] });
    await untilWaitingFor(ranks[1], [0]);
    expect(await ranks[0].call({ sequence: 1, values: [1] })).toEqual(first[0]);
    expect(await ranks[0].call({ sequence: 1, values: [5] })).toMatchObject(
      failed("FAILED_PRECONDITION", [0], /another request, and its next is 2/),
    );
    expect(await ranks[0].call({ sequence: 3, values: [5] })).toMatchObject(
      failed("FAILED_PRECONDITION", [0], /its next is 2/),
    );
    expect(await Promise.all([ranks[0].call({ sequence: 2, values: [10] }), ahead])).toMatchObject([
      { values: [110] },
      { values: [110] },
    ]);
    expect(await ranks[0].call({ sequence: 1, values: [1] })).toMatchObject({ status: "FAILED_PRECONDITION" });
  });

  test("with no number is refused if it could be a new call", async () => {
    const ranks = await pair();
    expect(await ranks[0].call({ values: [0.5] })).toMatchObject(
      failed("FAILED_PRECONDITION", [0], /set sequence to 0 .* or to 1 /),
    );
    expect(await onAll(ranks, () => ({ values: [2] }))).toMatchObject([{ sequence: 1, values: [4] }, { values: [4] }]);
  });

  test.each(["joining", "in a call"])(
    "follows a deadline that passed while %s, which names the late rank",
    async (when) => {
      const ranks = when === "joining" ? unaryRanks(lab(), 2) : await pair();
      const waiting = ranks[0].call({ values: [3] }, within(60_000));
      await untilWaitingFor(ranks[0], [1]);
      expect(await ranks[0].call({ values: [3] }, within(2000))).toMatchObject(
        failed("DEADLINE_EXCEEDED", [1], /waiting for rank 1/),
      );
      expect(await ranks[1].call({ values: [4] })).toMatchObject({ values: [7] });
      expect(await waiting).toMatchObject({ values: [7] });
    },
  );

  test("gets a result that came after its deadline", async () => {
    const ranks = await pair();
    expect((await ranks[0].call({ values: [3] }, within(1000))).status).toBe("DEADLINE_EXCEEDED");
    await untilWaitingFor(ranks[0], [1]);
    expect(await ranks[0].call({ values: [9] })).toMatchObject(
      failed("FAILED_PRECONDITION", [0], /has not finished call 1/),
    );
    expect(await ranks[1].call({ values: [4] })).toMatchObject({ values: [7] });
    expect(await ranks[0].call({ values: [3] })).toMatchObject({ sequence: 1, values: [7] });
  });

  test("gets the result of a call whose process was killed", async () => {
    const ranks = await pair();
    const program = `
      import { credentials } from "@grpc/grpc-js";
      import { CallRequest, CollectivesClient } from "./dist/common/api.js";
      new CollectivesClient("unix:${socket()}", credentials.createInsecure())
        .call(CallRequest.fromPartial(${JSON.stringify({ ...ranks[0].terms, values: [3] })}), () => {});`;
    const child = spawn(process.execPath, ["--input-type=module", "-e", program], {
      cwd: packagePath(),
      timeout: 60_000,
    });
    await untilWaitingFor(ranks[0], [1]);
    child.kill("SIGKILL");
    await once(child, "exit");
    await recordOf(ranks[0]);
    expect(await onAll(ranks, (rank) => ({ values: [3 + rank] }))).toMatchObject([
      { sequence: 1, values: [7] },
      { values: [7] },
    ]);
  });

  test("of a stream is compared to its last byte", async () => {
    const [rank] = unaryRanks(lab(), 1, { type: DataType.U8, sequence: 0 });
    const data = randomBytes(2 ** 20 + 1);
    for (const pieces of [[data], [data.subarray(0, 9), data.subarray(9)]])
      expect(data.equals((await rank.stream({}, pieces)).data)).toBe(true);
    data[2 ** 20] ^= 1;
    expect(await rank.stream({}, [data])).toMatchObject(failed("FAILED_PRECONDITION", [0], /another request/));
  });
});

describe("cancelling", () => {
  test.each(["a call", "a stream"])("%s ends the group, which sequence 0 starts again", async (what) => {
    const ranks = await pair();
    const waiting =
      what === "a call" ? ranks[0].call({ values: [1] }) : ranks[0].stream({ type: DataType.F64 }, [Buffer.alloc(8)]);
    await untilWaitingFor(ranks[0], [1]);
    waiting.cancel();
    expect((await waiting).status).toBe("CANCELLED");
    await expect.poll(async () => (await recordOf(ranks[1])).error).toBeDefined();
    const ended = failed("ABORTED", [0], /rank 0 aborted the group: it cancelled call 1.*sequence 0/);
    expect(await onAll(ranks, () => ({ values: [2] }))).toMatchObject([ended, ended]);
    expect(await onAll(ranks, () => ({ sequence: 0, values: [2] }))).toMatchObject([{ values: [4] }, { values: [4] }]);
  });

  test("on another rank does not make the new call 0 a retry of the old", async () => {
    const ranks = await pair();
    const waiting = ranks[1].call({ values: [1] });
    await untilWaitingFor(ranks[1], [0]);
    waiting.cancel();
    await expect.poll(async () => (await recordOf(ranks[0])).error).toBeDefined();
    expect((await ranks[0].call({ values: [1] })).status).toBe("ABORTED");
    const again = await onAll(ranks, (rank) => ({ sequence: 0, values: [[0.5, 100][rank]] }));
    expect(again).toMatchObject([{ values: [100.5] }, { values: [100.5] }]);
  });

  test("a first call leaves nothing behind", async () => {
    const [before, ranks] = [await leases(0), unaryRanks(lab(), 2)];
    const waiting = ranks[0].call({ values: [1] });
    await untilWaitingFor(ranks[0], [1]);
    waiting.cancel();
    await expect.poll(() => recordOf(ranks[0])).toBeUndefined();
    await expect.poll(() => leases(0)).toBeLessThanOrEqual(before);
    expect(await onAll(ranks, () => ({ values: [2] }))).toMatchObject([{ values: [4] }, { values: [4] }]);
  });
});

describe("a lease", () => {
  test("lasts while a call is open, and the other ranks learn of its expiry", async () => {
    const ranks = await pair();
    const [short, long] = [ranks[0].call({ values: [1], leaseSeconds: 1 }), ranks[1]];
    await sleep(1500);
    expect(await Promise.all([short, long.call({ values: [1] })])).toMatchObject([{ values: [2] }, { values: [2] }]);
    expect(await long.call({ values: [2] })).toMatchObject(
      failed("ABORTED", [0], /rank 0 left the group.*lease expires/),
    );
    expect(await ranks[0].call({ sequence: 2, values: [2] })).toMatchObject(
      failed("NOT_FOUND", [0], /lease has expired/),
    );
  });

  test("that expires under an unanswered call ends the group", async () => {
    const ranks = await pair();
    await ranks[0].call({ values: [1], leaseSeconds: 1 }, within(1000));
    await expect
      .poll(async () => (await recordOf(ranks[1])).error?.message)
      .toMatch(/rank 0 .* lease expired after 1 s/);
  });

  test("ends with Leave, and takes its memory with it", async () => {
    const ranks = await pair();
    const [before, { path }] = [await leases(1), await ranks[1].allocate(8)];
    const waiting = ranks[1].call({ values: [1] });
    await untilWaitingFor(ranks[1], [0]);
    for (const rank of [ranks[1], ranks[0], ranks[0]]) expect((await rank.leave()).status).toBe("OK");
    expect(await waiting).toMatchObject(failed("ABORTED", [1], /it left/));
    await expect.poll(async () => [existsSync(path), (await leases(1)) < before]).toEqual([false, true]);
    expect(await onAll(ranks, () => ({ values: [0.5] }))).toMatchObject([{ sequence: 0 }, { sequence: 0 }]);
  });

  test("takes another first call in place of one that was given up", async () => {
    const ranks = unaryRanks(lab(), 2);
    for (const wrong of [{ size: 3, values: [1] }, { values: [1, 1] }])
      expect((await ranks[0].call(wrong, within(500))).status).toBe("DEADLINE_EXCEEDED");
    const right = ranks[0].call({ values: [2] });
    await untilWaitingFor(ranks[0], [1]);
    expect(await Promise.all([right, ranks[1].call({ values: [3] })])).toMatchObject([
      { values: [5] },
      { values: [5] },
    ]);
  });
});

describe("a mismatch", () => {
  test("of calls names the ranks, and the group goes on", async () => {
    const ranks = unaryRanks(lab(), 3);
    const answers = await onAll(ranks, (rank) => ({ values: [1], op: rank === 2 ? ReduceOp.MAX : ReduceOp.SUM }));
    for (const answer of answers) expect(answer).toMatchObject(failed("FAILED_PRECONDITION", [2], /rank 2 passed max/));
    for (const answer of await onAll(ranks, () => ({ sequence: 1, values: [1] }))) expect(answer.values).toEqual([3]);
    expect(await ranks[0].call({ size: 2, values: [2] })).toMatchObject(
      failed("FAILED_PRECONDITION", [0], /joined with size 3/),
    );
  });

  test("of sizes fails the join", async () => {
    const answers = await onAll(unaryRanks(lab(), 2), (rank) => ({ size: 2 + rank, values: [1] }));
    for (const answer of answers)
      expect(answer).toMatchObject(failed("FAILED_PRECONDITION", [0, 1], /disagree on its size/));
  });
});

test("a wrong or oversized request is refused at once, and uses no number", async () => {
  const ranks = await pair({ type: DataType.F64 });
  const [one, bytes] = [ranks[0], (length: number) => Buffer.alloc(length)];
  const refusals: [Promise<Answer>, string, RegExp][] = [
    [one.call({ data: bytes(MAX_INLINE_BYTES + 8) }), "RESOURCE_EXHAUSTED", /rank 0's input .* CallStream/],
    [
      one.call({ data: bytes(MAX_INLINE_BYTES), collective: Collective.ALLGATHER }),
      "RESOURCE_EXHAUSTED",
      /result .* CallStream/,
    ],
    [one.call({ data: bytes(MAX_MESSAGE_BYTES) }), "RESOURCE_EXHAUSTED", /34603008; send the data in pieces/],
    [one.stream({}, [], 2 ** 50), "RESOURCE_EXHAUSTED", /limits.memory_bytes/],
    [one.stream({}, [bytes(8)], 16), "INVALID_ARGUMENT", /only 8 were sent/],
    [one.stream({}, [bytes(8), bytes(8)], 8), "INVALID_ARGUMENT", /more were sent/],
    [one.call({ data: bytes(7) }), "INVALID_ARGUMENT", /whole number of f64/],
    [one.call({ data: bytes(8), type: 0 }), "INVALID_ARGUMENT", /type is unspecified/],
    [one.call({ data: bytes(8), values: [1] }), "INVALID_ARGUMENT", /give the input once/],
    [one.call({ values: [1], type: DataType.I8 }), "INVALID_ARGUMENT", /values are f64/],
    [one.call({ values: [1], collective: 0 }), "INVALID_ARGUMENT", /names no collective/],
    [one.call({ values: [1], collective: Collective.SEND }), "INVALID_ARGUMENT", /needs a Session/],
    [one.call({ values: [1], rank: 2 }), "INVALID_ARGUMENT", /no rank 2/],
    [one.call({ values: [1], leaseSeconds: 1e6 }), "INVALID_ARGUMENT", /lease is 1000000 s/],
    [one.call({ buffer: { path: "/etc/passwd", length: 8 } }), "NOT_FOUND", /no shared memory at that path/],
  ];
  for (const [answer, status, cause] of refusals)
    expect(await answer).toMatchObject({ status, message: expect.stringMatching(cause) });
  const data = bytesOf(new Float64Array(MAX_INLINE_BYTES / 8).fill(1.5));
  for (const answer of await onAll(ranks, () => ({ sequence: 1, data }))) {
    expect(Buffer.from(new Float64Array(MAX_INLINE_BYTES / 8).fill(3).buffer).equals(answer.data)).toBe(true);
  }
});

describe("a call in shared memory", () => {
  const LENGTH = 100_000;
  async function filled(rank: UnaryRank, value: number) {
    const { path } = await rank.allocate(LENGTH);
    writeFileSync(path, Buffer.alloc(LENGTH, value), { flag: "r+" });
    return { sequence: 1, type: DataType.U8, buffer: { path, length: LENGTH } };
  }
  const contents = ({ buffer }: any) => new Set(readFileSync(buffer.path));

  test("is not applied twice by a retry", async () => {
    const ranks = await pair();
    const requests = await Promise.all(ranks.map((rank) => filled(rank, 2)));
    for (const attempt of range(2)) {
      expect(await onAll(ranks, (rank) => requests[rank]), `attempt ${attempt}`).toMatchObject([
        { length: LENGTH },
        { length: LENGTH },
      ]);
    }
    expect(requests.map(contents)).toEqual([new Set([4]), new Set([4])]);
  });

  test("keeps a repeated Leave waiting while its DPU is frozen", async () => {
    const ranks = await pair();
    void ranks[1].call(await filled(ranks[1], 2));
    await untilWaitingFor(ranks[1], [0]);
    const { pid } = lab().nodes[1].dpu!;
    process.kill(pid, "SIGSTOP");
    const leaving = [ranks[1].leave(), ranks[1].leave()];
    const early = await Promise.race([...leaving, sleep(300)]).finally(() => process.kill(pid, "SIGCONT"));
    expect([early, await Promise.all(leaving)]).toEqual([undefined, [{ status: "OK" }, { status: "OK" }]]);
  });

  test("has stopped by the time that its deadline is reported", async () => {
    const ranks = await pair();
    const requests = await Promise.all(ranks.map((rank) => filled(rank, 2)));
    expect(await ranks[0].call(requests[0], within(2000))).toMatchObject(
      failed("DEADLINE_EXCEEDED", [1], /group has ended/),
    );
    expect(await ranks[1].call(requests[1])).toMatchObject(failed("ABORTED", [0], /passed its deadline/));
    expect(requests.map(contents)).toEqual([new Set([2]), new Set([2])]);
  });
});
