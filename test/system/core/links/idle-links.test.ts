// Six engines are the fewest of which some are not neighbours: each has one other, three places away.
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { getStatus } from "../../../../cli/agent-status.js";
import { SWEEP_MS } from "../../../../core/links/idle-closer.js";
import { CHUNKED, eventually, hostsOf } from "../../../unit/core/groups/failures/support.js";
import { joinAll, range, useLab } from "../../../support/cluster.js";

const SIZE = 6;

vi.stubEnv("SWEEP_MS", `${SWEEP_MS}`);
vi.stubEnv("NODE_OPTIONS", `--require ${JSON.stringify(join(import.meta.dirname, "hasty-sweeps.cjs"))}`);
const lab = useLab({ nodes: SIZE, dpusPerNode: 0 });

test("a group's idle links close, all but its neighbours', and its next call dials them again", async () => {
  const ranks = await joinAll(lab(), SIZE, { placement: "host" });
  const linksOf = async ({ socket }) => (await getStatus(socket)).agent!.load!.fabric[0].count;
  for (const round of [1, 2]) {
    const exchanges = ranks.map(async ({ group, rank }) => {
      const blocks = new Int32Array(SIZE * CHUNKED).fill(round * rank);
      await group.alltoall(blocks, { algorithm: "pairwise" });
      expect(blocks.findIndex((value, at) => value !== round * Math.floor(at / CHUNKED))).toBe(-1);
    });
    await Promise.all(exchanges);
    const atRest = range(SIZE).map(() => SIZE - 2);
    await eventually(async () => expect(await Promise.all(hostsOf(lab()).map(linksOf))).toEqual(atRest), 200);
  }
});
