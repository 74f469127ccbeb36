// The limits of docs/users/limits.md, at one agent whose launcher starts nothing.
import { expect, onTestFinished, test } from "vitest";
import { Jobs } from "../../../../core/jobs/jobs.js";
import type { Launch } from "../../../../core/jobs/launch.js";
import { Names } from "../../../../core/jobs/names.js";
import { PmiRelay } from "../../../../core/jobs/pmi-relay.js";
import { StartError } from "../../../../core/jobs/processes/starter.js";
import { ErrorCode, JobRecord, Side, SpawnRequest, type JobEnd } from "../../../../common/api.js";
import { Agent, JobPlan } from "../../../../common/agents/internal.js";
import { range } from "../../../support/cluster.js";

const exhausted = (words: string) =>
  expect.objectContaining({ code: "RESOURCE_EXHAUSTED", message: expect.stringContaining(words) });

/** Jobs wait for the launcher for ever, unless `open` is given. */
function agent(open: () => Promise<unknown> = () => new Promise(() => {})) {
  const self = Agent.fromPartial({ name: "a", node: "a", side: Side.HOST, address: "127.0.0.1:1" });
  const site = {
    config: { jobs: {}, silence_seconds: 30 },
    log: { info() {} },
    starter: { open },
    self: () => self,
    draining: () => false,
  };
  const jobs = new Jobs(site as any);
  const launches: Launch[] = [];
  onTestFinished(() => launches.forEach((launch) => launch.fail({ status: 1 })));
  const run = (user: string, processes: number, environment = {}) => {
    const request = SpawnRequest.fromPartial({ commands: [{ program: "x", processes }], environment });
    launches.push(jobs.run(user, request, { input: false, output() {} }));
    return launches.at(-1)!;
  };
  const count = async (user: string) => (await new Promise(setImmediate), jobs.list(user).length);
  return { jobs, run, count };
}

test("a user has 1,024 jobs, whatever others have, and gets back those that end", async () => {
  const { jobs, run, count } = agent();
  const [first] = range(1024).map(() => run("ann", 1));
  expect(await count("ann")).toBe(1024);
  expect(() => run("ann", 1)).toThrow(exhausted("ann has 1024 jobs"));
  run("bob", 1);
  await jobs.kill("ann", first.id);
  run("ann", 1);
  expect([await count("ann"), await count("bob")]).toEqual([1024, 1]);
});

test("a user has 4,096 processes on a machine, over all jobs", async () => {
  const { jobs, run, count } = agent();
  const [first] = [run("ann", 4000), run("ann", 96), run("bob", 4096)];
  await expect(run("ann", 1).spawned).rejects.toEqual(exhausted("at most 4096 processes"));
  await jobs.kill("ann", first.id);
  run("ann", 4000);
  expect([await count("ann"), await count("bob")]).toEqual([2, 1]);
});

test("a large environment for many processes is refused before it is copied", async () => {
  let starts = 0;
  const start = () => (starts++, Promise.reject(new StartError("missing-program", "ENOENT", "no x")));
  const { run } = agent(async () => ({ start, end() {} }));
  const { failure } = await run("ann", 4096, { A: "a".repeat(2 ** 20) }).spawned;
  expect([starts, failure?.code]).toEqual([0, ErrorCode.RESOURCE_EXHAUSTED]);
  expect(failure?.message).toContain("4096 processes pass 128 MiB");
  const { ended } = run("ann", 4096, { A: "a".repeat(30_000) });
  expect(await ended).toMatchObject({ status: 127, failure: { ranks: range(4096) } });
});

test("a job's keys take 24 MiB, a key that is put again counts once, and one too many ends the job", () => {
  const ends: JobEnd[] = [];
  const host = { describe: (rank: number) => `rank ${rank}`, report() {}, fail: (end: JobEnd) => ends.push(end) };
  const pmi = new PmiRelay(JobRecord.fromPartial({ id: "j" }), JobPlan.fromPartial({}), 1, host);
  const put = (index: number) => pmi.put(0, `${index}`.padStart(8), "v".repeat(1024 - 8 - 64));
  for (const index of [...range(24 * 1024), 0]) put(index);
  expect(ends).toEqual([]);
  expect(() => put(-1)).toThrow(exhausted("24 MiB"));
  expect(ends).toMatchObject([{ status: 1, failure: { ranks: [0] } }]);
});

test("a user publishes 4,096 names, and gets back those of a job that ends", () => {
  const [names, first, second] = [new Names(), {}, {}];
  for (const index of range(4096)) names.publish(`${index}`, "port", index === 0 ? first : second);
  expect(() => names.publish("more", "port", second)).toThrow(exhausted("4096 names"));
  names.forget(first);
  expect([names.publish("more", "port", second), names.lookup("0"), names.lookup("1")]).toEqual([
    true,
    undefined,
    "port",
  ]);
});
