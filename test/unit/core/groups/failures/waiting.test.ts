// Ranks that are alive but late, stopped or busy, and the ways to stop waiting for them.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { listGroups } from "../../../../../cli/agent-status.js";
import { SILENCE_SECONDS } from "../../../../support/silence.js";
import { failureOf, hostSockets, joinAll, range, spawnRank, useLab } from "../../../../support/cluster.js";
import { CHUNKED, CRAWL, linksOr, LONG, agentsOf, eventually, expectAll, expectWorking, groupsOf } from "./support.js";
import { hostsOf, joinWithProcess, midCall, offramp, recordOf, saying, termsFor } from "./support.js";

function cpuSeconds(pid: number) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)!.split(" ");
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

const distinct = (buffer: Int32Array) => [...new Set(buffer)];

const untilPending = (socket: string) =>
  eventually(async () => {
    const { groups } = await listGroups(socket);
    expect(groups.flatMap((group) => group.ranks).some(({ pending }) => pending.length > 0)).toBe(true);
  });

describe.each(linksOr("dma"))("over the %s link", (link) => {
  const lab = useLab({ link, config: CRAWL });

  test("two groups started in opposite orders complete, with the fewest buffers and a third group's rank stopped", async () => {
    const third = await joinWithProcess(lab(), 2, 1);
    third.child.signal("SIGSTOP");
    const held = new Int32Array(CHUNKED).fill(5);
    const stalled = third.others[0].group.allreduce(held);

    const [a, b] = [await joinAll(lab(), 2), await joinAll(lab(), 2)];
    const buffers = [1, 10, 20, 2].map((value) => new Int32Array(4 * CHUNKED).fill(value));
    await Promise.all([a[0], b[0], b[1], a[1]].map(({ group }, index) => group.allreduce(buffers[index])));
    expect(buffers.map(distinct)).toEqual([[3], [30], [30], [3]]);

    third.child.signal("SIGCONT");
    await Promise.all([stalled, third.child.run(`await group.allreduce(new Int32Array(${CHUNKED}).fill(6))`)]);
    expect(distinct(held)).toEqual([11]);
  });

  test("a large call does not starve another group's small one", async () => {
    const [large, small] = [await joinAll(lab(), 2), await joinAll(lab(), 2)];
    const { failures } = await midCall(large);
    await expectWorking(groupsOf(small));
    // Had the large call finished first, it would have succeeded.
    large[0].group.abort();
    await expectAll(failures, { code: "ABORTED" });
  });

  test("a signal cancels a call in mid-transfer on every rank, and nothing is written afterwards", async () => {
    const ranks = await joinAll(lab(), 3);
    const buffers = await Promise.all(ranks.map(({ client }) => client.allocate(Int32Array, LONG)));
    for (const buffer of buffers) buffer[0] = 1;
    const controller = new AbortController();
    const failures = ranks.map(async ({ group, rank }) => {
      const failure = await failureOf(group.allreduce(buffers[rank], rank === 1 ? { signal: controller.signal } : {}));
      buffers[rank].fill(-1);
      return failure;
    });
    await eventually(() => expect(buffers[0][0]).toBe(3), 2);
    controller.abort();
    await expectAll(failures, { code: "CANCELLED", ranks: [1] });
    await expectWorking(groupsOf(await joinAll(lab(), 2)));
    for (const buffer of buffers) expect(Buffer.from(buffer.buffer).equals(Buffer.alloc(4 * LONG, 0xff))).toBe(true);
    expect(await failureOf(ranks[0].group.barrier())).toMatchObject({ code: "CANCELLED", ranks: [1] });
  });

  if (link === "tcp") return;

  test.each([
    ["on one node", [0, 1, 0, 1]],
    ["beside those that wait", [0, 0, 1, 1]],
  ])("ranks 1 and 3 never call, %s: TIMED_OUT names exactly them, on every waiting rank", async (_, nodes) => {
    const ranks = await joinAll(
      lab(),
      nodes.map((node) => lab().nodes[node].host.socket),
    );
    const patient = failureOf(ranks[2].group.allreduce(new Int32Array(4)));
    await untilPending(lab().nodes[nodes[2]].host.socket);
    const hasty = failureOf(ranks[0].group.allreduce(new Int32Array(4), { timeoutMs: 200 }));
    const expected = { code: "TIMED_OUT", ranks: [1, 3], message: saying("ranks 1, 3 never started it") };
    await expectAll([hasty, patient], expected);
    expect(await failureOf(ranks[1].group.allreduce(new Int32Array(4)))).toMatchObject(expected);
  });

  test("a call that every rank started, and that is merely slow, times out naming nobody", async () => {
    const ranks = await joinAll(lab(), 2);
    const buffers = await Promise.all(ranks.map(({ client }) => client.allocate(Int32Array, LONG)));
    const patient = failureOf(ranks[1].group.allreduce(buffers[1]));
    await untilPending(lab().nodes[1].host.socket);
    const hasty = failureOf(ranks[0].group.allreduce(buffers[0], { timeoutMs: 700 }));
    await expectAll([hasty, patient], { code: "TIMED_OUT", ranks: [], message: saying("raise timeoutMs") });
  });

  test("a receive that nobody sends to times out naming the sender, and ends the group", async () => {
    const [first, second] = groupsOf(await joinAll(lab(), 2));
    const expected = { code: "TIMED_OUT", ranks: [1], message: saying("from rank 1 with tag 7") };
    expect(await failureOf(first.receive(new Uint8Array(1), { from: 1, tag: 7, timeoutMs: 100 }))).toMatchObject(
      expected,
    );
    expect(await failureOf(second.barrier())).toMatchObject(expected);
  });

  test("a rank is stopped, then resumed: the others use no CPU, status names it, and the result is right", async () => {
    const terms = termsFor(lab(), 3);
    const ranks = hostSockets(lab(), 3).map((socket, rank) => spawnRank(socket, { ...terms, rank }));
    await Promise.all(ranks.map(({ run }) => run(`state.data = await client.allocate(Int32Array, ${CHUNKED})`)));
    ranks[1].signal("SIGSTOP");
    const sum = "await group.allreduce(state.data.fill(10 ** group.rank)); return [...new Set(state.data)]";
    const results = ranks.map(({ run }) => run(sum));
    await eventually(async () => expect((await recordOf(hostsOf(lab()), terms.name))?.awaitedRanks).toEqual([1]));
    expect((await offramp(lab(), "status", "--groups")).stdout).toMatch(/^ {2}waiting for rank 1$/m);

    const pids = [ranks[0], ranks[2], ...agentsOf(lab())].map(({ pid }) => pid);
    const before = pids.map(cpuSeconds);
    await sleep(2000);
    // One that spun would have had far more, even of a busy machine.
    pids.forEach((pid, index) => expect(cpuSeconds(pid) - before[index]).toBeLessThan(0.2));

    ranks[1].signal("SIGCONT");
    expect(await Promise.all(results)).toEqual([[111], [111], [111]]);
  });

  test("a rank's thread is blocked past every heartbeat limit: its call completes without it, and it is not lost", async () => {
    const { child, others } = await joinWithProcess(lab(), 2, 1);
    const { group } = others[0];
    const blocked = child.run(`
      const data = (await client.allocate(Int32Array, ${CHUNKED})).fill(2);
      const done = group.allreduce(data);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${1000 * (SILENCE_SECONDS + 2)});
      const found = [...new Set(data)];
      await done;
      await group.barrier();
      return found;`);
    const data = new Int32Array(CHUNKED).fill(1);
    await group.allreduce(data);
    await group.barrier();
    expect(distinct(data)).toEqual([3]);
    // It saw the result before its event loop had turned again.
    expect(await blocked).toEqual([3]);
  });

  describe("abort with calls pending returns at once, and the waiters fail", () => {
    const startCalls = (group) => [
      ...range(3).map(() => failureOf(group.allreduce(new Int32Array(CHUNKED)))),
      failureOf(group.receive(new Uint8Array(1), { from: 2 })),
    ];

    test("with a stopped peer", async () => {
      const { child, others } = await joinWithProcess(lab(), 3, 2);
      child.signal("SIGSTOP");
      const failures = groupsOf(others).flatMap(startCalls);
      expect(others[1].group.abort("loss is NaN")).toBeUndefined();
      await expectAll(failures, {
        code: "ABORTED",
        ranks: [1],
        message: "rank 1 aborted the group: loss is NaN (rank 1 is on node1)",
      });
      await Promise.all(others.map(({ client }) => client.close()));
    });

    test("with a dead peer", async () => {
      const { child, others } = await joinWithProcess(lab(), 3, 2);
      const failures = groupsOf(others).flatMap(startCalls);
      child.signal("SIGKILL");
      expect(others[1].group.abort()).toBeUndefined();
      // Whichever error comes first.
      for (const { code, ranks } of await Promise.all(failures))
        expect(["ABORTED 1", "PEER_LOST 2"]).toContain(`${code} ${ranks}`);
      await Promise.all(others.map(({ client }) => client.close()));
    });

    test("with a peer whose DPU does not answer", async () => {
      const [group] = groupsOf(await joinAll(lab(), 2));
      const { pid } = lab().nodes[1].dpu!;
      process.kill(pid, "SIGSTOP");
      onTestFinished(() => void process.kill(pid, "SIGCONT"));
      const failure = failureOf(group.barrier());
      group.abort();
      // After a wait for the DPU, this would be PEER_LOST.
      expect(await failure).toMatchObject({ code: "ABORTED", ranks: [0] });
      await group.leave();
    });
  });

  test("a timeout does not say that a rank never called when it is its DPU that does not answer", async () => {
    const [group] = groupsOf(await joinAll(lab(), 3));
    const { pid } = lab().nodes[1].dpu!;
    process.kill(pid, "SIGSTOP");
    onTestFinished(() => void process.kill(pid, "SIGCONT"));
    expect(await failureOf(group.barrier({ timeoutMs: 50 }))).toMatchObject({
      code: "TIMED_OUT",
      ranks: [1, 2],
      message: saying("rank 2 never started it, and no engine answered for rank 1"),
    });
  });
});
