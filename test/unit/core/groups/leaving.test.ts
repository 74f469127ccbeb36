import { describe, expect, test } from "vitest";
import {
  CHUNKED,
  linksOr,
  eventually,
  expectAll,
  groupsOf,
  joinWithProcess,
  recordOf,
  saying,
} from "./failures/support.js";
import { failureOf, joinAll, range, useLab } from "../../../support/cluster.js";

describe.each(linksOr("dma"))("over the %s link", (link) => {
  const lab = useLab({ nodes: 3, link });

  test("ranks that close right after their last call do not fail those still finishing it", async () => {
    for (const round of range(12)) {
      const ranks = await joinAll(lab(), 4);
      const [root, count] = [round % 4, round % 3 === 0 ? 1 : 32 * CHUNKED];
      const results = ranks.map(async ({ client, group, rank }) => {
        const data = new Int32Array(count).fill(rank + 1);
        await (round % 2 === 0 ? group.reduce(data, { root }) : group.allreduce(data));
        await client.close();
        return [...new Set(data)];
      });
      expect((await Promise.all(results))[root]).toEqual([10]);
    }
  });

  test("a rank that exits right after its last call, without closing, does not fail one that has yet to finish it", async () => {
    const { child, others, name } = await joinWithProcess(lab(), 2, 0);
    const { client, group } = others[0];
    const { host } = lab().nodes[1];
    const own = (await client.allocate(Int32Array, CHUNKED)).fill(8);
    const into = await client.allocate(Int32Array, 2 * CHUNKED);
    const gathering = group.gather(own, { root: 1, into });
    await eventually(async () => expect((await recordOf([host], name))!.awaitedRanks).toEqual([0]));
    // Over tcp, the root's DPU can now take the other rank's block, but cannot fetch the root's own.
    process.kill(host.pid, "SIGSTOP");
    void child.run(`await group.gather(new Int32Array(${CHUNKED}).fill(9), { root: 1 }); process.exit()`);
    await child.exited;
    await eventually(async () => expect(await recordOf([lab().nodes[0].host], name)).toBeUndefined());
    process.kill(host.pid, "SIGCONT");
    await gathering;
    expect([...new Set(into)]).toEqual([9, 8]);
    expect(await failureOf(group.barrier())).toMatchObject({ code: "PEER_LOST", ranks: [0] });
  });

  test("after a rank has left in good order, collectives and sends to it fail, and sends between the rest go on", async () => {
    const [first, leaver, last] = groupsOf(await joinAll(lab(), 3));
    const inbox = new Int32Array(CHUNKED);
    const receiving = last.receive(inbox);
    const hopeless = [first.receive(new Uint8Array(1), { from: 1 }), first.send(new Uint8Array(1), { to: 1 })].map(
      failureOf,
    );
    await leaver.leave();
    const gone = { code: "PEER_LOST", ranks: [1], message: saying("rank 1 left the group") };
    await expectAll(
      [...hopeless, ...[first.barrier(), last.barrier(), last.send(new Uint8Array(1), { to: 1 })].map(failureOf)],
      gone,
    );

    await first.send(new Int32Array(CHUNKED).fill(4), { to: 2 });
    expect(await receiving).toMatchObject({ from: 0, count: CHUNKED });
    expect([...new Set(inbox)]).toEqual([4]);

    const forsaken = failureOf(last.receive(inbox));
    await first.leave();
    expect(await forsaken).toMatchObject({ code: "PEER_LOST", ranks: [0, 1] });
  });

  test("a rank that leaves with a call pending ends the group", async () => {
    const [first, second] = groupsOf(await joinAll(lab(), 3));
    const failures = [first.barrier(), second.barrier()].map(failureOf);
    await second.leave();
    await expectAll(failures, { code: "PEER_LOST", ranks: [1], message: saying("with calls pending") });
  });
});
