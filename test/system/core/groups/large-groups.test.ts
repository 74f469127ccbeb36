// Groups at the stated limits, on real agents.
import { describe, expect, onTestFinished, test } from "vitest";
import { RawLane, joinOf } from "../../../unit/core/api/raw.js";
import { expectWorking, groupsOf, saying } from "../../../unit/core/groups/failures/support.js";
import { joinAll, range, useLab } from "../../../support/cluster.js";
import { STEPS, startJob } from "../../../support/large-job/job.js";
import { THOROUGH } from "../../../support/thorough.js";

const PROCESSES = THOROUGH ? 4096 : 128;

// Thousands of processes share the machine with other tests.
const config = { silence_seconds: 60 };

describe("on 8 nodes", () => {
  const lab = useLab({ nodes: 8, config });

  test(
    `${PROCESSES} processes join, duplicate, split, lose a rank and shrink into one group`,
    { timeout: 300_000 },
    async () => {
      const job = await startJob(lab(), PROCESSES, "cyclic");
      onTestFinished(() => job.stop());
      for (const step of STEPS) await expect(job.step(step)).resolves.toBeUndefined();
    },
  );

  test("one rank more is refused by name", async () => {
    const lane = await RawLane.open(lab().nodes[0].host.socket);
    expect(await lane.ask(joinOf(4097))).toMatchObject({ code: "INVALID_ARGUMENT", message: saying("from 1 to 4096") });
  });

  test("a user's ranks at one agent are in 16,384 groups, and the next is refused by name", async () => {
    const lane = await RawLane.open(lab().nodes[1].host.socket);
    const create = (tag: number) => lane.ask({ createGroup: { group: 1, newGroup: tag, tag } });
    await lane.ask(joinOf(1));
    const replies = await Promise.all(range(16_383).map((index) => create(2 + index)));
    expect(new Set(replies.map(({ code }) => code))).toEqual(new Set(["OK"]));
    expect(await create(0)).toMatchObject({
      code: "RESOURCE_EXHAUSTED",
      message: saying("limits.memberships is 16384"),
    });
  });
});

describe("on more nodes than the rendezvous hands the table to itself", () => {
  const lab = useLab({ nodes: 17, dpusPerNode: 0, config });

  test("the others pass it on", async () => {
    await expectWorking(groupsOf(await joinAll(lab(), 17, { placement: "host" })));
  });
});
