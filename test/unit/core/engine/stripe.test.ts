// A call that an engine shares among threads. The fence of their secondaries is in ../links/secondary-connections.test.ts.
import { expect, test } from "vitest";
import { Collective, ErrorCode } from "../../../../common/api.js";
import { engineNamed, memberOf, tableOf } from "./support.js";

test("a striped call whose buffer is withdrawn after it was submitted blames that rank", async () => {
  const { agent, port } = engineNamed("dpu", 2);
  const table = { ...tableOf(agent), locationIndexes: [0, 0] };
  const ranks = [0, 1].map((rank) => memberOf(table, rank, port));
  await Promise.all(ranks.map(({ attach }) => attach()));
  for (const { data } of ranks) data.fill(1);
  await Promise.all(ranks.map(({ call }) => call(Collective.ALLREDUCE)));
  expect(ranks.map(({ data }) => new Set(data))).toEqual([new Set([2]), new Set([2])]);

  const first = ranks[1].call(Collective.ALLREDUCE);
  port.link.revoke(ranks[1].region);
  const answers = await Promise.all([first, ranks[0].call(Collective.ALLREDUCE)]);
  const error = {
    code: ErrorCode.PEER_LOST,
    ranks: [1],
    message: expect.stringContaining("the engine of rank 1 cannot reach its memory"),
  };
  expect(answers).toMatchObject([{ error }, { error }]);
});
