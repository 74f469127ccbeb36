// However a group ends, no agent keeps anything of it. The agents count their own objects: see census.js.
import { beforeAll, expect, test, vi } from "vitest";
import type { LabAgent } from "../../../../cli/lab/agent.js";
import {
  CHUNKED,
  agentsOf,
  crash,
  eventually,
  expectWorking,
  groupsOf,
  joinWithProcess,
  logOf,
  termsFor,
} from "./failures/support.js";
import { failureOf, joinAll, useLab } from "../../../support/cluster.js";

beforeAll(() => void vi.stubEnv("NODE_OPTIONS", `--import=${new URL("census.js", import.meta.url)}`));
const lab = useLab();
beforeAll(() => void vi.unstubAllEnvs());

async function count(agent: LabAgent) {
  const counts = () => logOf(agent).filter(({ census }) => census);
  const { length } = counts();
  process.kill(agent.pid, "SIGUSR2");
  await eventually(() => expect(counts().length).toBeGreaterThan(length));
  return counts().at(-1);
}

const ENDINGS = {
  "in good order": () => {},
  aborted: ([first]) => first.abort(),
  "timed out": ([first]) => failureOf(first.barrier({ timeoutMs: 1 })),
  "left with calls pending": ([first, second]) =>
    void [first.barrier(), second.send(new Int32Array(CHUNKED), { to: 0 })].map(failureOf),
  "with a refused call that the others never reach": ([first]) =>
    failureOf(first.broadcast(new Int32Array(1), { root: 9 })),
  split: (groups) => Promise.all(groups.map((group) => group.split(group.rank % 2))),
  shrunk: (groups) => Promise.all(groups.map((group) => group.shrink())),
};

test("agents keep no group, call, session or memory once the ranks have gone", async () => {
  const orphans = await joinAll(lab(), 2);
  await expectWorking(groupsOf(orphans));
  expect((await count(lab().nodes[0].dpu!)).census).toMatchObject({ EngineGroup: 1 });
  await orphans[0].client.close();
  await crash(lab().nodes[1].dpu!);
  await lab().paired();
  await orphans[1].client.close();

  for (const ending of Object.values(ENDINGS)) {
    const ranks = await joinAll(lab(), 3, (rank) => ({ placement: rank === 2 ? "host" : "dpu" }));
    await expectWorking(groupsOf(ranks));
    await ending(groupsOf(ranks));
    await failureOf(ranks[1].client.joinGroup({ ...termsFor(lab(), 2), rank: 0, timeoutMs: 1 }));
    await Promise.all(ranks.map(({ client }) => client.close()));
  }

  const { child, others } = await joinWithProcess(lab(), 2, 1);
  await child.run(`group.allreduce(await client.allocate(Int32Array, ${CHUNKED}))`);
  child.signal("SIGKILL");
  await child.exited;
  await others[0].client.close();

  const nothing = { EngineGroup: 0, RankCall: 0, Membership: 0, Region: 0, Session: 0 };
  await Promise.all(
    agentsOf(lab()).map((agent) =>
      eventually(async () => expect((await count(agent)).census, agent.name).toEqual(nothing), 1000),
    ),
  );
});
