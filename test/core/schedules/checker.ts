// Checks one call: runs every engine's schedule on symbols, and compares the ranks' memory with the model.
import { scheduleFor } from "../../../core/schedules/algorithms.js";
import { layoutOf } from "../../../core/schedules/layout.js";
import type { Problem, Schedule } from "../../../core/schedules/schedule.js";
import { Collective } from "../../../proto/api.js";
import { elementBytes } from "../../../proto/elements.js";
import { SMALL_BUFFER_BYTES } from "../../../proto/limits.js";
import { demand, Machine } from "./machine.js";
import { type Buffers, type Case, model } from "./model.js";
import { Random } from "./random.js";
import { runChunked, runEager } from "./run.js";
import { indexOf, symbolOf, termOf } from "./symbols.js";

/** Each engine is told of its own ranks only. */
export function problemsOf({ signature, tuning, stripes, engineIds, placings, traffic }: Case): Problem[] {
  const layout = layoutOf(engineIds);
  const listed = (counts: readonly number[] = []) => (counts.some((count) => count > 0) ? counts : []);
  const localRank = (rank: number) => ({
    inPlace: placings[rank] === "in-place",
    sends: listed(traffic?.[rank]),
    receives: listed(traffic?.map((sends) => sends[rank]!)),
  });
  return layout.ranksOf.map((ranks, engine) => {
    return { engine, layout, signature, tuning, stripes, local: new Map(ranks.map((rank) => [rank, localRank(rank)])) };
  });
}

export function schedulesOf(call: Case): Schedule[] {
  const chosen = problemsOf(call).map(scheduleFor);
  demand(new Set(chosen.map(({ algorithm }) => algorithm)).size === 1, "engines chose different algorithms");
  return chosen.map(({ schedule }) => schedule);
}

/** Throws unless the schedules are right. Returns the bytes that engines sent or published. */
export function check(call: Case, seed = 1, schedules = schedulesOf(call)) {
  const buffers = model(call);
  const machine = new Machine(call, buffers, layoutOf(call.engineIds).engineOf);
  const eager = schedules.filter((schedule) => schedule.kind === "eager");
  const chunked = schedules.filter((schedule) => schedule.kind === "chunked");
  demand(eager.length === 0 || chunked.length === 0, "some engines are eager and some not");

  // Each stripe must finish by itself, and they may do so in any order.
  const stripes = [...new Set(chunked.flatMap((schedule) => schedule.stripes()))];
  const runStripe = (stripe: number) => {
    const passes = chunked.map((schedule) => (schedule.stripes().includes(stripe) ? schedule.passesOf(stripe) : []));
    return runChunked(machine, passes, call.tuning, new Random(seed));
  };
  if (seed % 2 === 0) stripes.reverse();
  const bytes = eager.length > 0 ? runEager(machine, eager) : stripes.reduce((sum, at) => sum + runStripe(at), 0);
  if (eager.length > 0) {
    const limit = call.signature.collective === Collective.SPLIT ? SMALL_BUFFER_BYTES : call.tuning.eagerBytes;
    const longest = Math.max(...machine.memories.flatMap(({ input, output }) => [input.length, output.length]));
    demand(Math.max(bytes, longest * elementBytes(call.signature.type)) <= limit, "too large to be eager");
  }
  checkOutputs(call, buffers, machine);
  return bytes;
}

function checkOutputs({ signature, placings }: Case, buffers: readonly Buffers[], { terms, memories }: Machine) {
  const leftFolds = [0];
  for (let rank = 1; rank < buffers.length; rank++) leftFolds.push(terms.fold(leftFolds.at(-1)!, rank));
  // By term: the number of ranks that it is known to be a right result for.
  const proven = new Map<number, number>();

  function checkResult(term: number, folded: number) {
    if (proven.get(term) === folded) return;
    const result = terms.finished(term);
    demand(result, "a result was not finished");
    const ranks = terms.contributors(result.sum);
    const isEachOnce = ranks.length === folded && ranks.every((rank, at) => rank === at);
    demand(isEachOnce, `wrong contributions: ranks ${ranks.join(", ")} for the first ${folded}`);
    demand(result.ranks === folded, "a result was finished with the wrong number of ranks");
    if (signature.reproducible) demand(result.sum === leftFolds[folded - 1], "not folded in rank order");
    proven.set(term, folded);
  }

  buffers.forEach(({ output: stretches }, rank) => {
    const { output, stored } = memories[rank]!;
    let at = 0;
    for (const stretch of stretches) {
      const isThere = "rank" in stretch && stretch.rank === rank && placings[rank] === "in-place";
      for (let index = stretch.index; index < stretch.index + stretch.count; index++, at++) {
        const cell = output[at]!;
        if (isThere) demand(!stored[at], "a block that was in place was stored");
        else demand(stored[at], "an output was never stored");
        if ("rank" in stretch) demand(cell === symbolOf(stretch.rank, index), "an output holds the wrong element");
        else {
          demand(indexOf(cell) === index, "an output holds the wrong element");
          checkResult(termOf(cell), stretch.folded);
        }
        if (signature.collective === Collective.ALLREDUCE) {
          demand(cell === memories[0]!.output[at], "ranks got different bits");
        }
      }
    }
  });
}
