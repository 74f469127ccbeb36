// Segments that have a path. A client can truncate one, which must harm nobody else.
import { existsSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { NodeService, Placement } from "../../../../common/api.js";
import { useLab } from "../../../support/cluster.js";
import { RawStream, inRange, joinOf, localChannel, rpc, sumOf, useBystander } from "./raw.js";

const LENGTH = 2 ** 21;
const WHOLE = sumOf(inRange(1, 0, LENGTH));

describe.each(["dma", "tcp"] as const)("on %s", (link) => {
  const lab = useLab({ nodes: 1, link });
  const channel = () => localChannel(lab().nodes[0].host.socket);

  async function pair(placement = Placement.DPU) {
    const { join } = joinOf(2, { placement });
    const ranks = [0, 1].map(async (rank) => {
      const session = new RawStream(channel());
      void session.ask({ join: { ...join, rank } });
      const { path } = (await session.ask({ allocate: { segment: 1, length: LENGTH, file: true } })).allocated;
      writeFileSync(path, Buffer.alloc(LENGTH, rank + 1));
      return { session, path };
    });
    return await Promise.all(ranks);
  }

  describe("beside another group", () => {
    useBystander(lab);

    test("a file takes the result, is refused while it is cut short, and goes with its segment", async () => {
      const ranks = await pair();
      const sum = () => Promise.all(ranks.map(({ session }) => session.ask(WHOLE)));
      const [{ path, session }] = ranks;
      expect(statSync(path).mode & 0o777).toBe(0o600);
      await sum();
      expect(readFileSync(path).equals(Buffer.alloc(LENGTH, 3))).toBe(true);
      for (const length of [0, LENGTH]) {
        truncateSync(path, length);
        for (const { message } of await sum()) expect(message).toMatch(/has been truncated/);
        expect((await session.ask({ read: { range: { segment: 1, length: 1 } } })).code).toBe("FAILED_PRECONDITION");
      }
      writeFileSync(path, Buffer.alloc(LENGTH, 4));
      await sum();
      expect(readFileSync(path).equals(Buffer.alloc(LENGTH, 7))).toBe(true);
      await session.ask({ free: { segment: 1 } });
      expect(existsSync(path)).toBe(false);
    });

    // The last page is a worker thread's.
    test.each([
      [Placement.DPU, 0],
      [Placement.DPU, LENGTH - 65_536],
      [Placement.HOST, 0],
    ])("truncating it under a call fails that call, at placement %i and length %i", async (placement, length) => {
      const [first, second] = await pair(placement);
      const pending = first.session.ask(WHOLE);
      const awaited = async () =>
        (await rpc(channel(), NodeService.listGroups)).groups.flatMap((group) =>
          group.joining ? [] : group.awaitedRanks,
        );
      await expect.poll(awaited).toEqual([1]);
      truncateSync(first.path, length);
      await second.session.ask(WHOLE);
      expect(await pending).toMatchObject({
        code: "ABORTED",
        message: expect.stringMatching(/truncated/),
      });
      expect((await second.session.ask(WHOLE)).message).toMatch(/no rank.s result can be trusted/);
      // An agent no longer maps the file, so making it whole again must not pass.
      expect(statSync(first.path).mode & 0o777).toBe(0);
    });
  });

  if (link === "dma") {
    test.each(["SIGKILL", "SIGTERM"] as const)("no file outlives an agent that got %s", async (signal) => {
      const { host } = lab().nodes[0];
      const { path } = (await new RawStream(channel()).ask({ allocate: { segment: 1, length: 1, file: true } }))
        .allocated;
      await host.stop(signal);
      if (signal === "SIGTERM") expect(existsSync(path)).toBe(false);
      await host.start();
      expect(existsSync(path)).toBe(false);
    });
  }
});
