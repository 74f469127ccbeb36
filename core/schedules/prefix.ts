// Scan, exscan and the reproducible reduce: each chunk's accumulator visits the ranks in order, moving to another
// engine whenever the next rank is there. Every result is the left fold, whatever the layout.
//
// Cost: a hop for each change of engine along the ranks: engines - 1 when ranks are placed in blocks, and up to
// ranks - 1 when they are dealt round. Chunks are pipelined, but no deeper than the window if they return to an engine.
//
// Awkward cases: finishing destroys an accumulator, so all but the last rank finish a duplicate. An exscan in place
// overwrites an input that its result leaves out, so that input is loaded first.
import type { Call } from "./call.js";
import { chunksOf, type Piece } from "./pieces.js";
import type { Plan } from "./schedule.js";
import { planOf, type PassWriter } from "./writer.js";

const SUM = 0;
const INPUT = 1;
const RESULT = 2;

/** Brings the reduce of all earlier ranks to SUM, unless it is there already. */
function awaitEarlier(pass: PassWriter, rank: number, piece: Piece): void {
  const from = pass.call.layout.engineOf[rank - 1];
  if (from !== undefined && from !== pass.call.engine) pass.receive(SUM, from, piece.count, rank > 1);
}

/** Adds a rank to SUM and sends that on. If `keepEarlier`, RESULT is left with SUM as it was before. */
function visit(pass: PassWriter, rank: number, piece: Piece, keepEarlier = false): void {
  pass.load(rank === 0 ? SUM : INPUT, rank, piece);
  awaitEarlier(pass, rank, piece);
  if (rank > 0) {
    if (keepEarlier) pass.duplicate(RESULT, SUM);
    pass.reduce(SUM, INPUT);
  }
  const to = pass.call.layout.engineOf[rank + 1];
  if (to !== undefined && to !== pass.call.engine) pass.send(SUM, to);
}

export function scan(call: Call): Plan {
  return planOf(call, chunksOf(call), (pass, piece) => {
    for (const rank of call.ranks) {
      visit(pass, rank, piece);
      const slot = rank === call.size - 1 ? SUM : RESULT;
      if (slot === RESULT) pass.duplicate(RESULT, SUM);
      pass.finish(slot, rank + 1);
      pass.store(slot, rank, piece.runs);
    }
  });
}

export function exscan(call: Call): Plan {
  return planOf(call, chunksOf(call), (pass, piece) => {
    for (const rank of call.ranks) {
      const isLast = rank === call.size - 1;
      if (isLast) awaitEarlier(pass, rank, piece);
      else visit(pass, rank, piece, true);
      if (rank === 0) continue;
      const slot = isLast ? SUM : RESULT;
      pass.finish(slot, rank);
      pass.store(slot, rank, piece.runs);
    }
  });
}

export function reduceInRankOrder(call: Call): Plan {
  const { root } = call.signature;
  const rootEngine = call.layout.engineOf[root]!;
  const lastEngine = call.layout.engineOf.at(-1)!;
  return planOf(call, chunksOf(call), (pass, piece) => {
    for (const rank of call.ranks) visit(pass, rank, piece);
    if (call.engine === lastEngine) {
      pass.finish(SUM, call.size);
      if (call.engine === rootEngine) pass.store(SUM, root, piece.runs);
      else pass.send(SUM, rootEngine);
    } else if (call.engine === rootEngine) {
      pass.receive(RESULT, lastEngine, piece.count);
      pass.store(RESULT, root, piece.runs);
    }
  });
}
