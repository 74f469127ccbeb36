// One-sided calls, with ranks and DPUs killed and frozen; and the manual's programs.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { CLI } from "../../../../cli/lab/agent.js";
import { PairingState } from "../../../../common/api.js";
import { packagePath } from "../../../../common/versions.js";
import {
  CRAWL,
  crash,
  eventually,
  groupsOf,
  joinWithProcess,
  pairingsOf,
  saying,
} from "../../../unit/core/groups/failures/support.js";
import { failureOf, joinAll, useLab } from "../../../support/cluster.js";
import { assertHalo } from "../../../support/halo.js";
import { contentsOf, createAll, noise } from "../../../unit/core/engine/one-sided/support.js";

/** At a crawl, this takes many seconds. */
const LONG = 2 ** 26;

describe("failures", () => {
  const lab = useLab({ nodes: 2, config: CRAWL });

  test("a killed rank fails all that waits; the rest keep their own segments, see its health, and shrink", async () => {
    const { child, others } = await joinWithProcess(lab(), 3, 1);
    const [segments] = await Promise.all([
      createAll(others, 0, { bytes: LONG }),
      child.run(`await group.createSegment(0, { bytes: ${LONG} })`),
    ]);
    const [{ group }, last] = others;
    const kept = await group.allocateSegment(1, { bytes: 1000, side: "dpu" });
    group.queue().write(segments[0].slice(), { rank: 1, segment: 0 });
    last.group.queue().read(segments[1].slice(), { rank: 1, segment: 0 });
    const failures = [
      group.queue().wait(),
      last.group.queue().wait(),
      kept.waitSome(),
      group.passiveSend(kept.slice(), { to: 1 }),
      last.group.passiveReceive(segments[1].slice()),
      group.createSegment(2, { bytes: 8 }),
    ].map(failureOf);
    expect(await group.health()).toEqual(["healthy", "healthy", "healthy"]);
    child.signal("SIGKILL");
    for (const failure of await Promise.all(failures)) expect(failure).toMatchObject({ code: "PEER_LOST", ranks: [1] });
    for (const { group } of others) expect(await group.health()).toEqual(["healthy", "lost", "healthy"]);
    await kept.put(noise(1000, 1));
    expect(await contentsOf(kept)).toEqual(noise(1000, 1));

    // A segment's memory outlasts its group, and can serve in the next.
    const arrays = segments.map((segment) => segment.view(BigUint64Array));
    arrays[1][0] = 41n;
    const survivors = await Promise.all(groupsOf(others).map((group) => group.shrink()));
    await Promise.all(survivors.map((group) => group.createSegment(0, { array: arrays[group.rank] })));
    expect(await survivors[0].fetchAdd({ rank: 1, segment: 0 }, 1)).toBe(41n);
  });

  test("a collective's timeout ends the group, and does not look like a wait that can be repeated", async () => {
    const ranks = await joinAll(lab(), 2);
    const [segment] = await createAll(ranks, 0, { bytes: 8 });
    const waiting = failureOf(segment.waitSome());
    await failureOf(ranks[0].group.barrier({ timeoutMs: 10 }));
    expect(await waiting).toMatchObject({ code: "ABORTED", message: saying("the group has ended") });
  });

  test("a killed DPU is PEER_LOST to both ends of a write", async () => {
    const ranks = await joinAll(lab(), 2);
    const [near, far] = await createAll(ranks, 0, { bytes: LONG });
    ranks[0].group.queue().write(near.slice(), { rank: 1, segment: 0 }, { notify: { id: 0 } });
    const failures = [ranks[0].group.queue().wait(), far.waitSome()].map(failureOf);
    await crash(lab().nodes[1].dpu!);
    for (const failure of await Promise.all(failures)) expect(failure).toMatchObject({ code: "PEER_LOST", ranks: [1] });
    for (const { group } of ranks) expect(await group.health()).toEqual(["healthy", "lost"]);
    await far.delete();
  });

  test("once a wait has failed or the rank has left, a DPU that resumes in mid-copy cannot change a segment", async () => {
    const { host, dpu } = lab().nodes[0];
    const ranks = await joinAll(lab(), [host.socket, host.socket, host.socket]);
    const segments = await createAll(ranks, 0, { bytes: LONG });
    const [source, ...sinks] = segments.map((segment) => segment.view(Uint8Array));
    source.fill(1);
    for (const rank of [1, 2]) ranks[0].group.queue().write(source, { rank, segment: 0 });
    const waiting = failureOf(segments[1].waitSome());
    await eventually(() => expect(sinks[1][0]).toBe(1), 2);
    process.kill(dpu!.pid, "SIGSTOP");
    try {
      await Promise.all([waiting, ranks[2].group.leave()]);
      for (const sink of sinks) sink.fill(2);
    } finally {
      process.kill(dpu!.pid, "SIGCONT");
    }
    await eventually(async () => expect(await pairingsOf(host)).toMatchObject([{ state: PairingState.PAIRED }]), 100);
    for (const sink of sinks) expect(Buffer.from(sink.buffer).includes(1)).toBe(false);
  });
});

describe("the manual", () => {
  const lab = useLab({ nodes: 2 });
  const page = readFileSync(packagePath("docs/clients/one-sided.md"), "utf8");

  async function offramp(...args: string[]) {
    const child = spawn(process.execPath, [CLI, ...args], {
      env: lab().env,
      cwd: packagePath(),
      stdio: ["ignore", "pipe", "inherit"],
      timeout: 100_000,
    });
    return (await text(child.stdout)).trim();
  }

  test("its first program passes each rank's number to the next", async () => {
    const program = /```js\n(.*?)```/s.exec(page)![1];
    const printed = await offramp("run", "-n", "3", "node", "--input-type=module", "--eval", program);
    expect(printed.split("\n").sort()).toEqual(["rank 0 got 2", "rank 1 got 0", "rank 2 got 1"]);
  });

  test("the halo example computes what a plain loop does", async () => {
    const printed = await offramp(.../offramp lab -- offramp (.*)/.exec(page)![1].split(" "));
    assertHalo(printed, 200);
  });
});
