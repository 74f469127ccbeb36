// Ranks and agents that die. The kernel closes their sockets, so nobody waits for a heartbeat.
import { closeSync, openSync, readFileSync, readdirSync, readlinkSync, statSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { SILENCE_SECONDS } from "../../../../support/silence.js";
import { clientOf, closeDirectWay, failureOf, joinAll, spawnRank, useLab } from "../../../../support/cluster.js";
import { CRAWL, linksOr, START_LONG_CALL, crash, eventually, expectAll, expectWorking, groupsOf } from "./support.js";
import { CHUNKED, hostsOf, joinWithProcess, midCall, recordOf, saying, termsFor } from "./support.js";

/** Starts a child that inherits the rank's connection to its agent, as one made by fork would. */
const FORK = `
  const { readdirSync, readlinkSync, existsSync } = process.getBuiltinModule("fs");
  const target = (fd) => (existsSync("/proc/self/fd/" + fd) ? readlinkSync("/proc/self/fd/" + fd) : "");
  const fds = readdirSync("/proc/self/fd").map(Number).filter((fd) => fd > 3 && target(fd).startsWith("socket:"));
  const { pid } = process.getBuiltinModule("child_process").spawn("sleep", ["120"], { stdio: ["ignore", "ignore", "ignore", ...fds] });
  return { pid, sockets: fds.map(target) };`;

const openFilesOf = (pid: number) => readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));

describe.each(linksOr("dma"))("over the %s link", (link) => {
  const lab = useLab({ nodes: 3, link, config: CRAWL });

  describe("a killed rank is PEER_LOST sooner than silence would tell, on every survivor", () => {
    async function expectLoss(child, failures: () => Promise<unknown>[], ranks = [3]) {
      const start = performance.now();
      child.signal("SIGKILL");
      await child.exited;
      await expectAll(failures(), { code: "PEER_LOST", ranks });
      expect(performance.now() - start).toBeLessThan(1000 * SILENCE_SECONDS);
    }

    test("before a call", async () => {
      const { child, others } = await joinWithProcess(lab(), 4, 3);
      await expectLoss(child, () => others.map(({ group }) => failureOf(group.barrier())));
    });

    test("in mid-call", async () => {
      const { child, others } = await joinWithProcess(lab(), 4, 3);
      await child.run(START_LONG_CALL);
      const { failures } = await midCall(others);
      await expectLoss(child, () => failures);
    });

    test("with a forked child holding its socket", async () => {
      const { child, others } = await joinWithProcess(lab(), 4, 3);
      const heir = await child.run(FORK);
      onTestFinished(() => void process.kill(heir.pid, "SIGKILL"));
      const failures = others.map(({ group }) => failureOf(group.barrier()));
      await expectLoss(child, () => failures);
      expect(heir.sockets).not.toEqual([]);
      expect(openFilesOf(heir.pid)).toEqual(expect.arrayContaining(heir.sockets));
    });

    test("in a subgroup not yet used, while one without it goes on", async () => {
      const { child, others } = await joinWithProcess(lab(), 4, 3);
      const [[even, odd, alsoEven]] = await Promise.all([
        Promise.all(others.map(({ group, rank }) => group.split(rank % 2))),
        child.run("state.odd = await group.split(1)"),
      ]);
      await expectLoss(child, () => [failureOf(odd.barrier())], [1]);
      await expectWorking([even, alsoEven]);
    });

    test("to those that send to it or receive from it", async () => {
      const { child, others } = await joinWithProcess(lab(), 4, 3);
      const failures = [
        failureOf(others[0].group.send(new Uint8Array(8), { to: 3 })),
        failureOf(others[1].group.send(new Uint8Array(2 ** 20), { to: 3 })),
        failureOf(others[2].group.receive(new Uint8Array(8))),
      ];
      await expectLoss(child, () => failures);
    });
  });

  test("a DPU agent killed in mid-call is PEER_LOST to all, and pairs again", async () => {
    const ranks = await joinAll(lab(), 5);
    const bystanders = await joinAll(lab(), [lab().nodes[0].host.socket, lab().nodes[2].host.socket]);
    const { failures } = await midCall(ranks);
    await crash(lab().nodes[1].dpu!);
    const loss = { code: "PEER_LOST", ranks: [1, 4], message: saying("the dpu agent of node1") };
    await expectAll(failures, loss);
    await expectWorking(groupsOf(bystanders));

    await lab().paired();
    // The group stays ended, though its clients are as good as new.
    await expectAll(
      ranks.map(({ group }) => failureOf(group.barrier())),
      loss,
    );
    const terms = { name: "again", size: 5, rendezvous: lab().rendezvous };
    await expectWorking(await Promise.all(ranks.map(({ client, rank }) => client.joinGroup({ ...terms, rank }))));
  });

  test("a host agent killed in mid-call is UNAVAILABLE to its ranks and PEER_LOST to the rest, and pairs again", async () => {
    const { failures } = await midCall(await joinAll(lab(), 3));
    await crash(lab().nodes[0].host);
    await expectAll(failures.slice(0, 1), { code: "UNAVAILABLE", ranks: [] });
    await expectAll(failures.slice(1), { code: "PEER_LOST", ranks: [0], message: saying("the host's agent") });
    await lab().paired();
    await expectWorking(groupsOf(await joinAll(lab(), 3)));
  });

  test("a rank that has lost its agent may overwrite its input, and no DPU can read that", async () => {
    closeDirectWay();
    const { host } = lab().nodes[0];
    const [{ client, group }] = await joinAll(lab(), 2);
    const input = (await client.allocate(Int32Array, CHUNKED + 1)).fill(1);
    const fds = readdirSync(`/proc/${host.pid}/fd`).map((fd) => `/proc/${host.pid}/fd/${fd}`);
    const isInput = (path: string) => statSync(path, { throwIfNoEntry: false })?.size === input.byteLength;
    const shared = openSync(fds.find(isInput)!, "r");
    onTestFinished(() => closeSync(shared));
    const failure = failureOf(group.allreduce(input, { into: await client.allocate(Int32Array, input.length) }));
    await crash(host);
    expect(await failure).toMatchObject({ code: "UNAVAILABLE" });
    const before = Buffer.from(input.slice().buffer);
    input.fill(-1);
    expect(readFileSync(shared).equals(before)).toBe(true);
    await lab().paired();
  });

  test.each(["dpu", "host"] as const)(
    "a %s agent that is told to stop blames none but its own ranks",
    async (placement) => {
      const { failures } = await midCall(await joinAll(lab(), 3, { placement }));
      const agent = lab().nodes[2][placement]!;
      await agent.stop();
      await expectAll(failures.slice(0, 2), { code: "PEER_LOST", ranks: [2] });
      await agent.start();
      await lab().paired();
    },
  );

  test("a rank killed while the others join is PEER_LOST to them", async () => {
    const terms = termsFor(lab(), 3);
    const child = spawnRank(lab().nodes[1].host.socket, { ...terms, rank: 1 });
    const client = await clientOf({ socket: lab().nodes[0].host.socket });
    const failure = failureOf(client.joinGroup({ ...terms, rank: 0 }));
    await eventually(async () => expect((await recordOf(hostsOf(lab()), terms.name))?.awaitedRanks).toEqual([2]));
    child.signal("SIGKILL");
    expect(await failure).toMatchObject({ code: "PEER_LOST", ranks: [1] });
  });
});
