// Whether a rank's calls are direct or go through its host, what status says of that, and what both paths guarantee.
import { setMaxListeners } from "node:events";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { RawLane, RawStream, inRange, joinOf, localChannel, sumOf } from "../../api/raw.js";
import { groupsOf, offramp } from "../../groups/failures/support.js";
import { clientOf, failureOf, joinAll, range, uniqueName, useLab } from "../../../../support/cluster.js";

const LARGE = 20_000;

describe("on a dma link", () => {
  const lab = useLab({ nodes: 2 });
  const socket = () => lab().nodes[0].host.socket;

  async function mixed() {
    const terms = { name: uniqueName(), size: 2, rendezvous: lab().rendezvous };
    const clients = await Promise.all(lab().nodes.map(({ host }) => clientOf({ socket: host.socket })));
    return Promise.all(
      clients.map((client, rank) => client.joinGroup({ ...terms, rank, placement: rank ? "host" : "dpu" })),
    );
  }

  test("status says whether each rank is direct, and why not", async () => {
    const groups = await mixed();
    expect(groups.map(({ whyNotDirect }) => whyNotDirect)).toEqual([undefined, "its own agent runs its calls"]);
    await new RawStream(localChannel(socket())).ask(joinOf(1));
    vi.stubEnv("OFFRAMP_DIRECT", "0");
    onTestFinished(() => void vi.unstubAllEnvs());
    await joinAll(lab(), 2);
    const { stdout } = await offramp(lab(), "status", "--groups");
    expect(stdout).toMatch(/rank 1 not direct: its own agent runs its calls\n.*WAY.*\n +0 .* direct .*\n +1 .* agent /);
    expect(stdout).toMatch(/rank 0 not direct: its client uses gRPC/);
    expect(stdout).toMatch(/ranks 0, 1 not direct: OFFRAMP_DIRECT is 0/);
  });

  test("a group may mix direct and other ranks", async () => {
    const groups = await mixed();
    const arrays = groups.map(({ rank }) => new Int32Array(LARGE).fill(rank + 1));
    await Promise.all(groups.map((group, rank) => group.allreduce(arrays[rank])));
    expect(arrays).toEqual([0, 1].map(() => new Int32Array(LARGE).fill(3)));
  });

  test("splits, which go through the host, keep their place among direct calls", async () => {
    const groups = groupsOf(await joinAll(lab(), 4));
    const sums = await Promise.all(
      groups.map((group) =>
        Promise.all(
          range(30).map(async (step) => {
            const values = Int32Array.of(step);
            await (step % 3 ? group : await group.split(group.rank % 2)).allreduce(values);
            return values[0];
          }),
        ),
      ),
    );
    expect(sums).toEqual(groups.map(() => range(30).map((step) => step * (step % 3 ? 4 : 2))));
  });

  test("any number of splits may come between two direct calls", async () => {
    const [group] = groupsOf(await joinAll(lab(), 1));
    for (let batch = 0; batch < 3; batch++) await Promise.all(range(400).map(() => group.split(undefined)));
    expect((await group.barrier()).executedOn).toBe("dpu");
  });

  test("a thousand cancels at once end their group, and no other", async () => {
    const [[group], [other]] = (await Promise.all([joinAll(lab(), 2), joinAll(lab(), 1)])).map(groupsOf);
    const controller = new AbortController();
    setMaxListeners(0, controller.signal);
    const failures = range(1000).map(() => failureOf(group.barrier({ signal: controller.signal })));
    await other.barrier();
    const { pid } = lab().nodes[0].dpu!;
    process.kill(pid, "SIGSTOP");
    controller.abort();
    process.kill(pid, "SIGCONT");
    expect(new Set((await Promise.all(failures)).map(({ code }) => code))).toEqual(new Set(["CANCELLED"]));
    await other.barrier();
  });

  test("a call that follows an abort never overtakes it", async () => {
    for (let round = 0; round < 20; round++) {
      const [group] = groupsOf(await joinAll(lab(), 1));
      group.abort();
      expect((await failureOf(group.barrier())).code).toBe("ABORTED");
    }
  });

  test("direct calls go on while the host's agent is stopped", async () => {
    const groups = groupsOf(await joinAll(lab(), 2));
    const arrays = groups.map(() => new Int32Array(LARGE).fill(1));
    const signal = (name: string) => lab().nodes.forEach(({ host }) => process.kill(host.pid, name));
    signal("SIGSTOP");
    try {
      for (let step = 0; step < 3; step++)
        await Promise.all(groups.map((group, rank) => group.allreduce(arrays[rank])));
    } finally {
      signal("SIGCONT");
    }
    expect(arrays[0]).toEqual(new Int32Array(LARGE).fill(8));
  });

  test("a raw lane client plans a call through the host, starts it and frees it", async () => {
    const session = await RawLane.open(socket());
    const codeOf = async (request: object) => (await session.ask(request)).code;
    await session.ask(joinOf(1));
    await session.ask({ allocate: { segment: 1, length: 2 * LARGE * 4 } });
    const call = { ...sumOf(inRange(1, 0, LARGE * 4)).call, into: inRange(1, LARGE * 4, LARGE * 4) };
    expect(await codeOf({ plan: { plan: 7, call } })).toBe("OK");
    for (const sequence of range(3)) {
      await session.ask({ write: { segment: 1, offset: 5, data: Uint8Array.of(sequence + 1) } });
      expect(await codeOf({ start: { group: 1, sequence, plan: 7 } })).toBe("OK");
      const { data } = await session.ask({ read: { range: { segment: 1, offset: LARGE * 4 + 5, length: 1 } } });
      expect([...data]).toEqual([sequence + 1]);
    }
    expect(await codeOf({ free: { segment: 1 } })).toBe("FAILED_PRECONDITION");
    expect(await codeOf({ freePlan: { plan: 7 } })).toBe("OK");
    expect(await codeOf({ start: { group: 1, sequence: 3, plan: 7 } })).toBe("NOT_FOUND");
    expect(await codeOf({ free: { segment: 1 } })).toBe("OK");
  });
});

describe("on a tcp link", () => {
  const lab = useLab({ nodes: 1, link: "tcp" });

  test("no rank is direct, and status says so", async () => {
    const [group] = groupsOf(await joinAll(lab(), 1));
    expect(group.whyNotDirect).toMatch(/link to the DPU is tcp/);
    const { groups } = JSON.parse((await offramp(lab(), "status", "--groups", "--json")).stdout);
    expect(groups[0].ranks).toMatchObject([{ direct: false, whyNotDirect: group.whyNotDirect }]);
  });
});
