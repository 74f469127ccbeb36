// Shrinking while the fabric is cut between two nodes. Needs root, and Debian's Python with NumPy.
import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { buildLibrary } from "../../../../clients/c/library.js";
import type { Group, ShrinkOptions } from "../../../../clients/typescript/index.js";
import { packagePath } from "../../../../common/versions.js";
import { expectWorking, groupsOf, saying } from "../../../unit/core/groups/failures/support.js";
import { failureOf, joinAll, useLab } from "../../../support/cluster.js";
import { startRanks } from "../../../support/ranks.js";

const lab = useLab({ nodes: 2, netns: true });

/** Python stands on the C library, so this covers both. Each rank is alone on its node. */
const PYTHON = `
import sys, offramp
group = offramp.connect().join_group()
print("joined", flush=True)
sys.stdin.readline()
try:
    print(group.shrink(**{name: True for name in sys.argv[1:]}).size)
except offramp.OfframpError as error:
    print(error.code, error.ranks)`;

function setUplink(state: "up" | "down"): void {
  const [program, ...args] = [...lab().nodes[1].dpu!.enter, "ip", "link", "set", "p0", state];
  execFileSync(program, args, { timeout: 30_000 });
}

/** `nodes` has the node of each rank. */
const groupOn = async (...nodes: number[]) =>
  groupsOf(
    await joinAll(
      lab(),
      nodes.map((node) => lab().nodes[node].host.socket),
    ),
  );

async function goOn(groups: Group[], options?: ShrinkOptions): Promise<Group[]> {
  const shrunk = await Promise.all(groups.map((group) => group.shrink(options)));
  expect(shrunk.map(({ size }) => size)).toEqual(groups.map(() => groups.length));
  await expectWorking(shrunk);
  return shrunk;
}

async function refused(groups: Group[], ranks: number[], options?: ShrinkOptions): Promise<void> {
  const failures = await Promise.all(groups.map((group) => failureOf(group.shrink(options))));
  for (const failure of failures) {
    expect(failure).toMatchObject({ code: "PEER_LOST", ranks, message: saying("no quorum") });
  }
}

// One test, since each cut takes two spells of silence to be noticed.
test("one side of a partition shrinks and goes on, unless the ranks allow a minority", async () => {
  const env = { PYTHONPATH: packagePath("clients/python"), OFFRAMP_LIBRARY: (await buildLibrary()).path };
  const pythons = [[], ["allow_minority"]].flatMap((options) =>
    startRanks(lab(), 2, ["/usr/bin/python3", "-c", PYTHON, ...options], env),
  );
  const [uneven, tied, thinned, allowed, mixed] = await Promise.all([
    groupOn(0, 1, 1),
    groupOn(1, 0, 0, 1),
    groupOn(0, 0, 0, 1, 1),
    groupOn(0, 0, 1),
    groupOn(0, 0, 1, 1),
  ]);
  await Promise.all(pythons.map(({ said }) => said("joined")));
  await Promise.all([thinned[0].leave(), thinned[1].leave()]);

  setUplink("down");
  for (const { child } of pythons) child.stdin.end("\n");
  const allowMinority = { allowMinority: true };
  const [majority] = await Promise.all([
    goOn(uneven.slice(1)),
    refused([uneven[0]], [1, 2]),
    goOn([tied[0], tied[3]]),
    refused([tied[1], tied[2]], [0, 3]),
    // Ranks 0 and 1 have left, but the far side cannot know that. So neither side has a quorum.
    refused([thinned[2]], [3, 4]),
    refused(thinned.slice(3), [0, 1, 2]),
    goOn(allowed.slice(0, 2), allowMinority),
    goOn([allowed[2]], allowMinority),
    goOn(mixed.slice(0, 2)),
    refused([mixed[2]], [0, 1], allowMinority),
    refused([mixed[3]], [0, 1]),
  ]);
  const printed = await Promise.all(pythons.map(async ({ ended }) => (await ended).stdout.split("\n")[1]));
  expect(printed).toEqual(["1", "PEER_LOST (0,)", "1", "1"]);

  setUplink("up");
  await Promise.all([
    // The majority has left the old group, which must not pass for having exited.
    refused([uneven[0]], [1, 2]),
    expectWorking(majority),
    expect.poll(() => goOn(thinned.slice(2)), { timeout: 60_000 }).toHaveLength(3),
  ]);
});
