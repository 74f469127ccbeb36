// Checks one call: runs the words of every engine's program on symbols, and compares the ranks' memory with the model.
import { Plane } from "../../../../core/plane/plane.js";
import { scheduleFor } from "../../../../core/schedules/algorithms.js";
import { layoutOf } from "../../../../core/schedules/layout.js";
import { compile, type Program } from "../../../../core/schedules/program.js";
import type { Problem, Schedule } from "../../../../core/schedules/schedule.js";
import { Collective } from "../../../../common/api.js";
import { elementBytes } from "../../../../common/calls/datatypes.js";
import { isReduction } from "../../../../common/calls/collectives.js";
import { SMALL_BUFFER_BYTES } from "../../../../common/limits.js";
import { decode } from "./decode.js";
import { demand, Machine } from "./machine.js";
import { type Buffers, type Case, model } from "./model.js";
import { Random } from "./random.js";
import { runEager, runStripe } from "./run.js";
import { indexOf, symbolOf, termOf } from "./symbols.js";

/** Each engine is told of its own ranks only. */
export function problemsOf({ signature, tuning, stripes, engineIds, aliasing, traffic }: Case): Problem[] {
  const layout = layoutOf(engineIds);
  const listed = (counts: readonly number[] = []) => (counts.some((count) => count > 0) ? counts : []);
  const localRank = (rank: number) => ({
    inPlace: aliasing[rank] === "in-place",
    sends: listed(traffic?.[rank]),
    receives: listed(traffic?.map((sends) => sends[rank]!)),
  });
  return layout.ranksOf.map((ranks, engine) => {
    return { engine, layout, signature, tuning, stripes, local: new Map(ranks.map((rank) => [rank, localRank(rank)])) };
  });
}

export function compiled(problem: Problem, schedule = scheduleFor(problem).schedule): Program {
  for (const compiling = compile(problem, schedule); ;) {
    const { done, value } = compiling.next();
    if (done) return value;
  }
}

/** `change` may put another schedule in the place of an engine's own. */
export function programsOf(call: Case, change?: (schedule: Schedule, engine: number) => Schedule): Program[] {
  const problems = problemsOf(call);
  const chosen = problems.map(scheduleFor);
  demand(new Set(chosen.map(({ algorithm }) => algorithm)).size === 1, "engines chose different algorithms");
  return chosen.map(({ schedule }, engine) => compiled(problems[engine]!, change?.(schedule, engine) ?? schedule));
}

const NOTHING = new Uint8Array();
const { native } = new Plane(0, 1);
native.openGroup({ id: "idle", key: 0, engines: ["one"], self: 0, ranks: [0], window: 1, reserveBytes: 0 }, 1);

/** Throws if the data plane refuses the program. It parses a program even when no call is waiting for it. */
export const loadNatively = ({ words, peers }: Program) =>
  native.load("idle", 0, { words, peers: peers.map(String), outcome: NOTHING, balance: NOTHING });

/** Throws unless the programs are right. Returns the bytes that engines sent or published. */
export function check(call: Case, seed = 1, programs = programsOf(call)) {
  const { collective, type, op } = call.signature;
  const { ranksOf } = layoutOf(call.engineIds);
  const decoded = programs.map((program, engine) => decode(program, ranksOf[engine]!));
  const { eager } = decoded[0]!;
  for (const program of decoded) {
    demand(program.eager === eager, "some engines are eager and some not");
    demand(!isReduction(collective) || (program.type === type && program.op === op), "another type or op");
    demand(eager || program.slotBytes <= call.tuning.chunkBytes, "larger slots than the group has reserved");
    demand(program.stripes <= (call.stripes ?? 1), "more stripes than the group has");
  }
  const buffers = model(call);
  const machine = new Machine(call, buffers);

  // Each stripe must finish by itself, and they may do so in any order.
  const stripes = [...new Array(call.stripes ?? 1).keys()];
  if (seed % 2 === 0) stripes.reverse();
  const random = new Random(seed);
  const bytes = eager
    ? runEager(machine, decoded)
    : stripes.reduce((sum, stripe) => sum + runStripe(machine, decoded, stripe, call.tuning.window, random), 0);
  if (eager) {
    const limit = collective === Collective.SPLIT ? SMALL_BUFFER_BYTES : call.tuning.eagerBytes;
    const longest = Math.max(...machine.memories.flatMap(({ input, output }) => [input.length, output.length]));
    demand(Math.max(bytes, longest * elementBytes(type)) <= limit, "too large to be eager");
  }
  checkOutputs(call, buffers, machine);
  programs.forEach(loadNatively);
  return bytes;
}

function checkOutputs({ signature, aliasing }: Case, buffers: readonly Buffers[], { terms, memories }: Machine) {
  const inRankOrder = [0];
  for (let rank = 1; rank < buffers.length; rank++) inRankOrder.push(terms.reduce(inRankOrder.at(-1)!, rank));
  // Caches, for each term, the number of ranks whose correct result it is.
  const proven = new Map<number, number>();

  function checkResult(term: number, reduced: number) {
    if (proven.get(term) === reduced) return;
    const result = terms.finished(term);
    demand(result, "a result was not finished");
    const ranks = terms.contributors(result.sum);
    const isEachOnce = ranks.length === reduced && ranks.every((rank, at) => rank === at);
    demand(isEachOnce, `wrong contributions: ranks ${ranks.join(", ")} for the first ${reduced}`);
    demand(result.ranks === reduced, "a result was finished with the wrong number of ranks");
    if (signature.reproducible) demand(result.sum === inRankOrder[reduced - 1], "not reduced in rank order");
    proven.set(term, reduced);
  }

  buffers.forEach(({ output: ranges }, rank) => {
    const { output, stored } = memories[rank]!;
    let at = 0;
    for (const range of ranges) {
      const isThere = "rank" in range && range.rank === rank && aliasing[rank] === "in-place";
      for (let index = range.index; index < range.index + range.count; index++, at++) {
        const cell = output[at]!;
        if (isThere) demand(!stored[at], "a block that was in place was stored");
        else demand(stored[at], "an output was never stored");
        if ("rank" in range) demand(cell === symbolOf(range.rank, index), "an output holds the wrong element");
        else {
          demand(indexOf(cell) === index, "an output holds the wrong element");
          checkResult(termOf(cell), range.reduced);
        }
        if (signature.collective === Collective.ALLREDUCE) {
          demand(cell === memories[0]!.output[at], "ranks got different bits");
        }
      }
    }
  });
}
