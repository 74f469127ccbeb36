import { setImmediate } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { PLANTED, plant } from "./planted.js";
import { simulate } from "./world.js";

/** The first group is aborted, and nothing else goes wrong. */
const CALM = { faults: [], cause: "abort", thinkMs: 1, delayMs: 5, impatient: 0, reuse: false, early: false };

/** A schedule never yields to the event loop, which vitest needs now and then. */
async function* schedules(seeds: number, given = {}) {
  for (let seed = 1; seed <= seeds; seed++) {
    await setImmediate();
    yield await simulate(seed, given);
  }
}

test("the first schedules keep every guarantee, and reach the hard cases", async () => {
  const seen = new Set<string>();
  for await (const { seed, failure, counts } of schedules(150)) {
    expect(failure, `node test/unit/core/groups/simulator/run.js --seed ${seed} --trace`).toBeUndefined();
    for (const what of Object.keys(counts)) seen.add(what);
  }
  expect([...seen]).toEqual(
    expect.arrayContaining([
      "proposals adopted",
      "ballots abandoned",
      "groups shrunk again",
      "groups that had ended when given",
      "living ranks left out, for silence",
      "shrink answered: no quorum",
      "shrink answered: left behind",
    ]),
  );
});

test("1,024 agents shrink although their leader dies as it proposes", async () => {
  const faults = [{ kind: "agent death", inJoin: false, message: "accept", nth: 500, at: "sender" }];
  const { failure, counts } = await simulate(1, {
    ...CALM,
    agents: 1024,
    ranksEach: 1,
    dpus: Array(1024).fill(0),
    faults,
  });
  expect(failure).toBeUndefined();
  expect(counts).toMatchObject({ "proposals adopted": 1, "groups shrunk": 1, "groups shrunk again": 1 });
});

test("a seed gives the same trace each time, and another seed does not", async () => {
  const traceOf = async (seed: number) => {
    const lines: string[] = [];
    await simulate(seed, { trace: (line: string) => lines.push(line) });
    return lines.join("\n");
  };
  let last = "";
  for (let seed = 1; seed <= 10; seed++) {
    const trace = await traceOf(seed);
    expect(await traceOf(seed)).toBe(trace);
    expect(trace).not.toBe(last);
    last = trace;
  }
});

describe("what the busiest agent sends", () => {
  const costOf = async (given: object) => {
    const { failure, maxima, counts } = await simulate(1, { ...CALM, ...given });
    expect(failure).toBeUndefined();
    const [messages, tables] = [maxima["messages from one agent"], maxima["copies of a table from one agent"]];
    return { messages, tables, ballots: counts.ballots };
  };

  test("does not grow with the ranks", async () => {
    const [few, many] = [await costOf({ agents: 16, ranksEach: 1 }), await costOf({ agents: 16, ranksEach: 64 })];
    expect(many.messages).toBeLessThan(1.2 * few.messages);
    expect(many.tables).toBe(few.tables);
  });

  test.each([16, 256])(
    "is a few messages for each of %i agents, and one leads even with a short timeout",
    async (agents) => {
      const { messages, ballots } = await costOf({ agents, ranksEach: 1, shrinkTimeoutMs: 2000 });
      expect(messages).toBeLessThan(10 * agents);
      expect(ballots).toBe(1);
    },
  );
});

test.each(Object.keys(PLANTED))("the planted fault %s is found", async (name) => {
  onTestFinished(plant(name));
  // Unaimed, this one can take hundreds of seeds.
  const faults = [{ kind: "long partition", inJoin: false, message: "decision", nth: 1, at: "sender" }];
  const given = { agents: 5, ...(name === "ignore-accepted" && { faults }) };
  const { finding } = PLANTED[name];
  let failure;
  for await ({ failure } of schedules(400, given)) if (finding.test(failure)) break;
  expect(failure).toMatch(finding);
});
