// The client's surface: memory, plans, closing, and what it does with bad arguments.
import { describe, expect, test } from "vitest";
import { connect, type Group } from "../../../../clients/typescript/index.js";
import { tlsOf } from "../../core/engine/collectives/support.js";
import { clientOf, failureOf, joinAll, uniqueName, useLab } from "../../../support/cluster.js";
import { ARRAYS } from "../../../support/oracle.js";

const lab = useLab();
const codeOf = async (promise: Promise<unknown>) => (await failureOf(promise)).code;
const distinct = (array: Iterable<unknown>) => [...new Set(array)];

describe.each(["the lane", "gRPC"])("over %s", (transport) => {
  /** Rank 0, which is under test, and rank 1's group. */
  async function pair() {
    const [{ socket, address }, other] = lab().nodes.map(({ host }) => host);
    const options = transport === "gRPC" ? { address, tls: tlsOf(lab()) } : { socket };
    const clients = await Promise.all([options, { socket: other.socket }].map(clientOf));
    const join = { name: uniqueName(), size: 2, rendezvous: lab().rendezvous, timeoutMs: 60_000 };
    const [group, peer] = await Promise.all(clients.map((client, rank) => client.joinGroup({ ...join, rank })));
    return { client: clients[0], group, peer };
  }

  test("allocate gives a zeroed array of any kind and length", async () => {
    const { client } = await pair();
    for (const kind of [...Object.values(ARRAYS), Uint8ClampedArray]) {
      for (const length of [0, 1, 5000]) {
        const array = await client.allocate<any>(kind, length);
        expect([array.constructor, array.length, array.some(Boolean)]).toEqual([kind, length, false]);
        await client.free(array);
      }
    }
  });

  test("subarrays of one allocation can be in different calls at once", async () => {
    const { client, group, peer } = await pair();
    const all = (await client.allocate(Float32Array, 100_003)).fill(1);
    const parts = [all.subarray(1, 4), all.subarray(4, 100_002)];
    const theirs = parts.map(({ length }, at) => new Float32Array(length).fill(at + 1));
    await Promise.all([...parts.map((part) => group.allreduce(part)), ...theirs.map((part) => peer.allreduce(part))]);
    expect([all[0], ...parts.map(distinct), all[100_002]]).toEqual([1, [2], [3], 1]);
  });

  test.each([4, 100_000])("free is refused while a call uses %i elements, and then detaches", async (count) => {
    const { client, group, peer } = await pair();
    const array = await client.allocate(Int32Array, count + 1);
    const part = array.subarray(1);
    const done = group.allreduce(part);
    expect(await codeOf(client.free(array))).toBe("FAILED_PRECONDITION");
    await Promise.all([done, peer.allreduce(new Int32Array(count).fill(5))]);
    expect(distinct(part)).toEqual([5]);

    await client.free(array);
    expect([array.length, part.length]).toEqual([0, 0]);
    expect(await codeOf(client.free(array))).toBe("INVALID_ARGUMENT");
    expect((await failureOf(group.allreduce(part))).message).toContain("freed");
  });

  test("close fails what is pending and what follows, and leaves the arrays their contents", async () => {
    const { client, group, peer } = await pair();
    const [kept, used] = [(await client.allocate(Int32Array, 100_000)).fill(7), new Int32Array(100_000)];
    const pending = [group.allreduce(used), client.joinGroup({ name: uniqueName(), rank: 0, size: 2 })].map(failureOf);
    await Promise.all([client.close(), client.close(), ...pending]);
    expect(distinct(kept)).toEqual([7]);
    const later = [group.barrier(), group.split(0), group.plan("allreduce", kept), client.allocate(Int32Array, 1)];
    expect(distinct(await Promise.all(later.map(codeOf)))).toEqual(["FAILED_PRECONDITION"]);
    expect(await failureOf(peer.barrier())).toMatchObject({ code: "PEER_LOST", ranks: [0] });
    await client.free(kept);
  });

  describe.each([
    ["allocated", 4],
    ["allocated", 100_000],
    ["ordinary", 4],
    ["ordinary", 100_000],
  ])("two pending calls on one %s array of %i", (memory, count) => {
    async function setUp() {
      const { client, group, peer } = await pair();
      const data = (memory === "allocated" ? await client.allocate(Int32Array, count) : new Int32Array(count)).fill(1);
      return { group, peer, data, fresh: (length = count) => new Int32Array(length).fill(1) };
    }

    test("are refused if either writes bytes of the other", async () => {
      const { group, peer, data, fresh } = await setUp();
      const writing = group.allreduce(data);
      const clashes = [group.allreduce(data.subarray(3)), group.broadcast(data)].map(failureOf);
      await Promise.all([writing, peer.allreduce(fresh()), failureOf(peer.barrier()), failureOf(peer.barrier())]);
      const reading = group.send(data, { to: 1 });
      clashes.push(failureOf(group.receive(data.subarray(3))));
      await Promise.all([reading, peer.receive(fresh())]);
      for (const error of await Promise.all(clashes)) {
        expect(error).toMatchObject({ code: "INVALID_ARGUMENT", message: expect.stringContaining("a pending call") });
      }
      expect(distinct(data)).toEqual([2]);
    });

    test("are allowed if both only read what they share", async () => {
      const { group, peer, data, fresh } = await setUp();
      const readers = (on: Group, array: () => Int32Array) => [
        on.broadcast(array()),
        on.reduce(array(), { root: 1 }),
        on.exscan(array()),
        on.allreduce(array(), { into: fresh() }),
      ];
      await Promise.all([...readers(group, () => data), ...readers(peer, fresh)]);
      // In place, a reduce-scatter writes only its own block.
      const ours = [group.reduceScatter(data), group.send(data.subarray(count / 2), { to: 1 })];
      await Promise.all([...ours, peer.reduceScatter(fresh()), peer.receive(fresh())]);
      expect(distinct(data)).toEqual([2, 1]);
    });
  });

  test("a plan runs one start at a time, and holds its arrays until it is freed", async () => {
    const { client, group, peer } = await pair();
    const data = (await client.allocate(Int32Array, 3)).fill(1);
    const plan = await group.plan("allreduce", data);
    const [first, second] = [plan.start(), plan.start()];
    expect(await Promise.all([second, plan.free()].map(codeOf))).toEqual([
      "FAILED_PRECONDITION",
      "FAILED_PRECONDITION",
    ]);
    await Promise.all([first, peer.allreduce(Int32Array.of(1, 2, 3)), failureOf(peer.barrier())]);
    expect([...data]).toEqual([2, 3, 4]);

    for (const options of [null, { signal: "stop" }]) {
      const refused = [plan.start(options as any), peer.barrier()];
      expect(await Promise.all(refused.map(codeOf))).toEqual(["INVALID_ARGUMENT", "INVALID_ARGUMENT"]);
    }
    expect(await codeOf(client.free(data))).toBe("FAILED_PRECONDITION");
    await Promise.all([plan.free(), plan[Symbol.asyncDispose]()]);
    await client.free(data);
    await Promise.all([plan.start(), peer.barrier()].map(failureOf));
    await Promise.all([group.barrier(), peer.barrier()]);
  });

  test("a plan that is refused takes no sequence number, and leaving frees the others", async () => {
    const { client, group, peer } = await pair();
    const data = await client.allocate(Float32Array, 3);
    const refused = [group.plan("allreduce", data, { op: "band" }), group.plan("toString" as any, data)];
    expect(await Promise.all(refused.map(codeOf))).toEqual(["INVALID_ARGUMENT", "INVALID_ARGUMENT"]);
    await Promise.all([group.barrier(), peer.barrier()]);
    const plan = await group.plan("allreduce", data);
    await group.leave();
    expect(await codeOf(plan.start())).toBe("FAILED_PRECONDITION");
    await client.free(data);
  });

  test.each([4, 100_000])("an array of %i that is transferred away in mid-call fails the call", async (count) => {
    const { group, peer } = await pair();
    const into = new Int32Array(count);
    const done = failureOf(group.allreduce(new Int32Array(count), { into }));
    structuredClone(into, { transfer: [into.buffer] });
    // The peer's call fails too if ours had not yet been sent.
    await Promise.allSettled([peer.allreduce(new Int32Array(count))]);
    expect(await done).toMatchObject({ code: "INVALID_ARGUMENT", message: expect.stringContaining("transferred") });
  });
});

test("a Buffer, shared memory and bytes with a type are arrays like any other", async () => {
  const ranks = await joinAll(lab(), 2);
  const bytes = Buffer.alloc(9).subarray(1);
  bytes.writeDoubleLE(1.5);
  const shared = new Float64Array(new SharedArrayBuffer(8)).fill(2);
  await Promise.all([ranks[0].group.allreduce(bytes, { type: "f64" }), ranks[1].group.allreduce(shared)]);
  expect([bytes.readDoubleLE(), shared[0]]).toEqual([3.5, 3.5]);
});

test("an array of one client is an ordinary one to another", async () => {
  const [mine, theirs] = await joinAll(lab(), 2);
  const data = (await theirs.client.allocate(Int32Array, 100_000)).fill(1);
  await Promise.all([mine.group.allreduce(data), theirs.group.allreduce(new Int32Array(100_000).fill(2))]);
  expect(distinct(data)).toEqual([3]);
  expect(await codeOf(mine.client.free(data))).toBe("INVALID_ARGUMENT");
});

// Each is called outside any promise, so one that threw would fail the test.
test("bad arguments reject with INVALID_ARGUMENT, name the cause, and leave the group usable", async () => {
  const [{ client, group }]: any[] = await joinAll(lab(), 1);
  const data = new Float32Array(4);
  const alone = { rank: 0, size: 1 };
  const attempts: [Promise<unknown>, RegExp][] = [
    [connect(null as any), /options must be an object/],
    [connect("/run/agent.sock" as any), /options must be an object/],
    [connect({ socket: 5 as any }), /socket is 5/],
    [connect({ socket: `/${"x".repeat(200)}` }), /longer than/],
    [connect({ socket: "a", address: "b" }), /not both/],
    [connect({ address: lab().rendezvous }), /needs tls/],
    [client.joinGroup(null), /options must be an object/],
    [client.joinGroup({ rank: 1, size: 1 }), /rank is 1/],
    [client.joinGroup({ rank: "0", size: 1 }), /rank is "0"/],
    [client.joinGroup({ rank: 0, size: 0 }), /size is 0/],
    [client.joinGroup({ rank: 0, size: 4097 }), /size is 4097/],
    [client.joinGroup({ ...alone, name: 7 }), /name is 7/],
    [client.joinGroup({ ...alone, placement: "gpu" }), /"gpu".*dpu, host, any/],
    [client.joinGroup({ ...alone, placment: "host" }), /no option "placment"/],
    [client.joinGroup({ ...alone, reproducible: "false" }), /true or false/],
    [client.allocate(Array, 4), /class of a typed array/],
    [client.allocate(undefined, 4), /class of a typed array/],
    ...[-1, 1.5, NaN, "4", undefined].map((length): any => [client.allocate(Float32Array, length), /length is/]),
    ...[data, undefined, {}].map((array): any => [client.free(array), /did not come from/]),
    ...[undefined, null, [1], data.buffer, new DataView(data.buffer)].map((array): any => [
      group.allreduce(array),
      /typed array/,
    ]),
    ...[null, "sum", data].map((options): any => [group.allreduce(data, options), /options must be an object/]),
    ...[0, -1, NaN, "5", 2 ** 31].map((timeoutMs): any => [group.barrier({ timeoutMs }), /timeoutMs is/]),
    [group.allreduce(data, { opp: "max" }), /no option "opp"/],
    [group.allreduce(data, { op: Object.create(null) }), /op is/],
    [group.allreduce(data, { op: Symbol("sum") }), /op is Symbol\(sum\)/],
    [group.allreduce(data, { type: "bf16" }), /Uint16Array/],
    [group.allreduce(data, { type: "f8" }), /type is "f8"/],
    [group.allreduce(data, { into: new Int32Array(4) }), /holds f32, and into holds i32/],
    [group.allreduce(data, { signal: new AbortController() }), /AbortSignal/],
    [group.allreduce(data, { reproducible: "no" }), /true or false/],
    [group.allreduce(new Float32Array(4), { into: new Float32Array(3) }), /into has 3 elements/],
    [group.allreduce(new Float32Array(4), { counts: [4] }), /takes no counts/],
    [group.allreduce(new Float32Array(3), { op: "minloc" }), /must be even/],
    [group.allreduce(new Uint8Array(3), { type: "f32" }), /not a whole number of f32/],
    [group.broadcast(data, { root: -1 }), /root is -1/],
    [group.allgather(data, { counts: [-4] }), /counts\[0\] is -4/],
    [group.allgather(data, { counts: 4 }), /counts must be an array/],
    [group.allgather(new Float32Array(4), { counts: [2, 2] }), /counts has 2 entries/],
    [group.reduceScatter(new Float32Array(4), { counts: [5] }), /add up to 5/],
    [group.send(new Float32Array(4)), /rank to send to/],
    [group.send(new Float32Array(4), { to: 1 }), /no rank 1/],
    [group.send(data, { to: 0, tag: 2 ** 32 }), /tag is 4294967296/],
    [group.receive(data, { to: 0 }), /takes no to/],
    [group.plan("send", data), /cannot plan "send"/],
    [group.plan("allreduce", data, { signal: AbortSignal.abort() }), /each start/],
    [group.split("red"), /color is "red"/],
    [group.split(0, 0.5), /key is 0.5/],
    [group.split(0, 0, null), /options must be an object/],
    [group.shrink(null), /options must be an object/],
  ];
  const errors = await Promise.all(attempts.map(([attempt]) => failureOf(attempt)));
  expect(errors.map(({ code, message }) => `${code}: ${message}`)).toEqual(
    attempts.map(([, cause]) => expect.stringMatching(new RegExp(`^INVALID_ARGUMENT: .*${cause.source}`))),
  );
  expect(await group.allreduce(data, { timeoutMs: Infinity })).toMatchObject({ executedOn: "dpu" });
});

test("an array longer than Node allows is RESOURCE_EXHAUSTED", async () => {
  const [{ client }] = await joinAll(lab(), 1);
  expect(await codeOf(client.allocate(Float64Array, 2 ** 52))).toBe("RESOURCE_EXHAUSTED");
});

test("with no agent, connect says how to get one", async () => {
  const error = await failureOf(connect({ socket: `${lab().folder}/nobody.sock` }));
  expect(error).toMatchObject({ code: "UNAVAILABLE", message: expect.stringMatching(/nobody\.sock.*offramp agent/) });
});
