// A DPU writes to the caller's own arrays, whatever the caller does with them meanwhile.
import { execFileSync } from "node:child_process";
import { setImmediate as turn } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { describe, expect, onTestFinished, test } from "vitest";
import { tlsOf } from "../../core/engine/collectives/support.js";
import { CHUNKED, groupsOf, saying, termsFor } from "../../core/groups/failures/support.js";
import { clientOf, closeDirectWay, failureOf, joinAll, range, useLab } from "../../../support/cluster.js";

const lab = useLab();
/** Of Int32. So much that malloc gives its pages back to the kernel. */
const HUGE = 9 * 2 ** 20;
const TRANSFERRED = { code: "INVALID_ARGUMENT", message: saying("transferred") };

const pair = async () => groupsOf(await joinAll(lab(), 2));
const isAll = (array: Int32Array, value: number) => array.every((element) => element === value);
const resizable = (bytes: number): ArrayBuffer & { resize(bytes: number): void } =>
  Reflect.construct(ArrayBuffer, [bytes, { maxByteLength: bytes }]);

async function collectGarbage() {
  setFlagsFromString("--expose-gc");
  for (let round = 0; round < 3; round++) await turn(runInNewContext("gc")());
}

test("a group says why it is not direct", async () => {
  const reasons = async (options = {}) => groupsOf(await joinAll(lab(), 1, options))[0].whyNotDirect;
  const remote = await clientOf({ address: lab().nodes[0].host.address, tls: tlsOf(lab()) });
  const [group] = groupsOf(await joinAll(lab(), 1));
  expect([group.whyNotDirect, (await group.split(0)).whyNotDirect]).toEqual([undefined, undefined]);
  expect(await reasons({ placement: "host" })).toContain("its own agent");
  expect((await remote.joinGroup({ ...termsFor(lab(), 1), rank: 0 })).whyNotDirect).toContain("by address");
  closeDirectWay();
  expect(await reasons()).toContain("OFFRAMP_DIRECT");
});

test("an array that is transferred in mid-call, and then collected, keeps its memory for the call", async () => {
  const [group, peer] = await pair();
  const data = new Int32Array(HUGE);
  const failure = failureOf(group.allreduce(data));
  structuredClone(data.buffer, { transfer: [data.buffer] });
  await collectGarbage();
  const [heir, theirs] = [new Int32Array(HUGE), new Int32Array(HUGE).fill(1)];
  await peer.allreduce(theirs);
  expect(await failure).toMatchObject(TRANSFERRED);
  expect([isAll(heir, 0), isAll(theirs, 1)]).toEqual([true, true]);
});

test("an array can be transferred once its call has ended", async () => {
  const arrays = range(2).map(() => new Int32Array(CHUNKED).fill(1));
  await Promise.all((await pair()).map((group) => group.allreduce(arrays[group.rank])));
  const moved = structuredClone(arrays[0], { transfer: [arrays[0].buffer] });
  expect([arrays[0].length, moved.length, isAll(moved, 2)]).toEqual([0, CHUNKED, true]);
});

describe.each([4, CHUNKED])("%i elements", (count) => {
  const ones = () => new Int32Array(count).fill(1);

  test("of a resizable buffer get their result, and are checked for overlap like any others", async () => {
    const [group, peer] = await pair();
    const [data, into] = range(2).map(() => new Int32Array(resizable(4 * count)).fill(1));
    const summing = group.allreduce(data);
    expect((await failureOf(group.receive(data))).message).toContain("a pending call");
    await Promise.all([summing, peer.allreduce(ones())]);
    await Promise.all([group.allreduce(data, { into }), peer.allreduce(ones())]);
    expect([isAll(data, 2), isAll(into, 3)]).toEqual([true, true]);
  });

  test("of a buffer that shrinks in mid-call fail that rank's call alone", async () => {
    const [group, peer] = await pair();
    const buffer = resizable(4 * count);
    const failure = failureOf(group.allreduce(new Int32Array(buffer)));
    buffer.resize(0);
    await peer.allreduce(ones());
    expect(await failure).toMatchObject(TRANSFERRED);
  });

  test("of a WebAssembly memory that grows in mid-call fail that rank's call alone", async () => {
    const [group, peer] = await pair();
    const memory = new (globalThis as any).WebAssembly.Memory({ initial: 1 });
    const failure = failureOf(group.allreduce(new Int32Array(memory.buffer, 0, count)));
    memory.grow(1000);
    await peer.allreduce(ones());
    expect(await failure).toMatchObject(TRANSFERRED);
  });
});

test("starting another program disturbs neither a pending call nor an allocation", async () => {
  const [{ client, group }, { group: peer }] = await joinAll(lab(), 2);
  const arrays = [new Int32Array(CHUNKED).fill(1), (await client.allocate(Int32Array, CHUNKED)).fill(1)];
  const calls = arrays.map((array) => group.allreduce(array));
  execFileSync("true");
  await Promise.all([...calls, ...arrays.map(() => peer.allreduce(new Int32Array(CHUNKED).fill(2)))]);
  expect(arrays.map((array) => isAll(array, 3))).toEqual([true, true]);
});

test("leave resolves only once the DPU has answered the calls that were pending", async () => {
  const [group] = await pair();
  const codes: string[] = [];
  for (let call = 0; call < 100; call++) group.allreduce(new Int32Array(CHUNKED)).catch(({ code }) => codes.push(code));
  await group.leave();
  expect(codes).toEqual(range(100).map(() => "PEER_LOST"));
});

test("calls return while their DPU reads nothing, and finish when it does", async () => {
  const [group] = groupsOf(await joinAll(lab(), 1));
  const { pid } = lab().nodes[0].dpu!;
  const [data, ...results] = range(1001).map(() => new Int32Array(8192));
  data.fill(7);
  process.kill(pid, "SIGSTOP");
  const calls = results.map((into) => group.allreduce(data, { into }));
  process.kill(pid, "SIGCONT");
  await Promise.all(calls);
  expect(results.every((result) => isAll(result, 7))).toBe(true);
});

test("a rank that is not direct has its allocation fenced off from a frozen DPU, and can still use it", async () => {
  closeDirectWay();
  const [{ client, group }] = await joinAll(lab(), 2);
  const { pid } = lab().nodes[0].dpu!;
  const data = (await client.allocate(Int32Array, CHUNKED)).fill(5);
  const failure = failureOf(group.allreduce(data));
  process.kill(pid, "SIGSTOP");
  onTestFinished(() => void process.kill(pid, "SIGCONT"));
  expect(await failure).toMatchObject({ code: "PEER_LOST", ranks: [0] });

  const alone = await client.joinGroup({ ...termsFor(lab(), 1), rank: 0, placement: "host", rendezvous: "" });
  expect((await failureOf(alone.allocateSegment(0, { array: data }))).message).toContain(
    "not in memory that is shared",
  );
  const into = new Int32Array(CHUNKED);
  await alone.allreduce(data, { into });
  expect(isAll(into, 5)).toBe(true);
  await client.free(data);
});
