// Injects seeded faults in mid-collective, in labs wired like real cards. Four rank processes make checked collectives
// on three nodes. kinds.ts lists the faults and the errors that each must give. Even-numbered faults use the dma link,
// and odd ones tcp. A rank overwrites the arrays of a failed call at once, and they must still be unchanged after a new
// group has made calls.
//
//   FAULTS        How many faults; by default one of each kind. When set, a time over its target also fails the run.
//   FAULT_SEED    Decides each fault's kind, victim, moment and length. The default is 1.
//   FAULT_NUMBER  Runs only this fault.
//   FAULT_LABS    How many labs run at once: at least 2, and 4 by default.
//
// Each line of output starts with the variables that replay its fault, though the processes' timing will differ.
import { loadavg } from "node:os";
import { expect, test } from "vitest";
import { agentsOf } from "../../../../unit/core/groups/failures/support.js";
import { range } from "../../../../support/cluster.js";
import { HANG_MS, Job, RANKS } from "./job.js";
import { KINDS, faultOf, type Fault } from "./kinds.js";
import { injectFault, type Outcome } from "./inject.js";
import { SILENCE_SECONDS } from "../../../../support/silence.js";

const { FAULTS, FAULT_SEED = "1", FAULT_NUMBER, FAULT_LABS = "4" } = process.env;
const seed = Number(FAULT_SEED);
const numbers = FAULT_NUMBER ? [Number(FAULT_NUMBER)] : range(Number(FAULTS ?? Object.keys(KINDS).length));
const faults = numbers.map((number) => faultOf(seed, number, RANKS.length));

type Result = Fault & Outcome & { load: number };

const MEASURES = [
  { what: "error after a kill", targetMs: 2000, of: (r: Result) => (r.kind.kills ? r.errorMs : undefined) },
  {
    what: "error after silence",
    targetMs: 1000 * (SILENCE_SECONDS + 4),
    of: (r: Result) => (r.kind.kills ? undefined : r.errorMs),
  },
  { what: "paired again", targetMs: 5000, of: (r: Result) => r.pairedMs },
  { what: "a new group formed", targetMs: Infinity, of: (r: Result) => r.formedMs },
];

const title = ({ number, name, victim, link }: Fault) =>
  `FAULT_SEED=${seed} FAULT_NUMBER=${number} (${name}, at rank ${victim}, over ${link})`;
const seconds = (ms: number) => `${(ms / 1000).toFixed(2)} s`;
const print = (line: string) => process.stdout.write(`${line}\n`);

function spread(values: number[], format: (value: number) => string) {
  const sorted = values.toSorted((a, b) => a - b);
  return `median ${format(sorted[sorted.length >> 1])}, worst ${format(sorted.at(-1)!)}`;
}

/** Takes faults until none is left. A lab in which one went wrong is replaced. */
async function work(queue: Fault[], results: Result[], broken: string[]) {
  let job: Job | undefined;
  for (let fault; (fault = queue.shift());) {
    try {
      if (!job) {
        job = await Job.start(fault.link);
        await job.lab.paired();
        await job.form();
      }
      const pids = agentsOf(job.lab).map(({ pid }) => pid);
      const result = { ...fault, ...(await injectFault(job, fault)), load: loadavg()[0] };
      const restarted = agentsOf(job.lab).filter(({ pid }) => !pids.includes(pid));
      expect(restarted.length, "agents that died").toBe(fault.kind.kills && fault.kind.loses === "node" ? 1 : 0);
      results.push(result);
      const times = MEASURES.flatMap(({ what, of }) => (of(result) ? `${what} ${seconds(of(result)!)}` : []));
      const refusals = (result.refusals ?? []).map((reason) => `a join failed with ${reason}`);
      print(`${title(fault)}: ${[...times, ...refusals].join("; ") || "no call failed"}`);
    } catch (error: any) {
      broken.push(`${title(fault)}: ${error.message} ${JSON.stringify(error.actual) ?? ""}`);
      print(`FAILED ${broken.at(-1)}`);
      for (const agent of job ? agentsOf(job.lab) : []) print(`${agent.name}: ${agent.logTail()}`);
      await job?.stop();
      job = undefined;
    }
  }
  await job?.stop();
}

test(
  `${faults.length} faults: no wrong result, hang or late write`,
  { timeout: (faults.length + 5) * HANG_MS },
  async () => {
    const results: Result[] = [];
    const broken: string[] = [];
    const queues = ["dma", "tcp"].map((link) => faults.filter((fault) => fault.link === link));
    await Promise.all(range(Math.max(2, Number(FAULT_LABS))).map((lab) => work(queues[lab % 2], results, broken)));

    const misses: string[] = [];
    for (const { what, targetMs, of } of MEASURES) {
      const timed = results.filter((result) => of(result) !== undefined);
      if (timed.length > 0) print(`${what}, ${timed.length} times: ${spread(timed.map(of) as number[], seconds)}`);
      for (const late of timed.filter((result) => of(result)! > targetMs)) {
        misses.push(`${title(late)}: ${what} ${seconds(of(late)!)}, over ${seconds(targetMs)}, at load ${late.load}`);
      }
    }
    print(`faults that cut a result short: ${results.filter(({ midTransfer }) => midTransfer).length}`);
    expect(broken).toEqual([]);
    print(
      `load average: ${spread(
        results.map(({ load }) => load),
        String,
      )}`,
    );
    // Times on a shared machine are unreliable, so they are checked only when FAULTS is set.
    if (FAULTS) expect(misses).toEqual([]);
  },
);
