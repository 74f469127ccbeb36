// Scan, exscan and reproducible reduce. Each chunk's accumulator takes in the ranks in order, and is sent on whenever
// the next rank is at another engine. Every result is therefore ((x0 op x1) op x2) ..., for any layout.
//
// Cost: one hop for each change of engine along the ranks. That is engines - 1 hops with block placement, and up to
// ranks - 1 with round-robin placement. Chunks are pipelined, but only `window` deep if they return to an engine.
//
// Awkward cases: `finish` destroys an accumulator, so every rank but the last finishes a duplicate. An in-place exscan
// overwrites an input that is not part of that rank's result, so the input is loaded first.
import type { Call } from "../call.js";
import { chunksOf, type Piece } from "../pieces.js";
import type { Passes } from "../schedule.js";
import { passesOf, type PassWriter } from "../writer.js";

const SUM = 0;
const INPUT = 1;
const RESULT = 2;

/** Receives the reduction of all earlier ranks into SUM, unless the previous rank is local. */
function receivePrefix(pass: PassWriter, rank: number, piece: Piece): void {
  const from = pass.call.layout.engineOf[rank - 1];
  if (from !== undefined && from !== pass.call.engine) pass.receive(SUM, from, piece.count, rank > 1);
}

/** Adds a rank to SUM, and sends SUM on if the next rank is remote. `keepPrefix` saves the old SUM in RESULT. */
function addRank(pass: PassWriter, rank: number, piece: Piece, keepPrefix = false): void {
  pass.load(rank === 0 ? SUM : INPUT, rank, piece);
  receivePrefix(pass, rank, piece);
  if (rank > 0) {
    if (keepPrefix) pass.duplicate(RESULT, SUM);
    pass.reduce(SUM, INPUT);
  }
  const to = pass.call.layout.engineOf[rank + 1];
  if (to !== undefined && to !== pass.call.engine) pass.send(SUM, to);
}

export function scan(call: Call): Passes {
  return passesOf(call, chunksOf(call), (pass, piece) => {
    for (const rank of call.ranks) {
      addRank(pass, rank, piece);
      const slot = rank === call.size - 1 ? SUM : RESULT;
      if (slot === RESULT) pass.duplicate(RESULT, SUM);
      pass.finish(slot, rank + 1);
      pass.store(slot, rank, piece.extents);
    }
  });
}

export function exscan(call: Call): Passes {
  return passesOf(call, chunksOf(call), (pass, piece) => {
    for (const rank of call.ranks) {
      const isLast = rank === call.size - 1;
      if (isLast) receivePrefix(pass, rank, piece);
      else addRank(pass, rank, piece, true);
      if (rank === 0) continue;
      const slot = isLast ? SUM : RESULT;
      pass.finish(slot, rank);
      pass.store(slot, rank, piece.extents);
    }
  });
}

export function reduceInRankOrder(call: Call): Passes {
  const { root } = call.signature;
  const rootEngine = call.layout.engineOf[root]!;
  const lastEngine = call.layout.engineOf.at(-1)!;
  return passesOf(call, chunksOf(call), (pass, piece) => {
    for (const rank of call.ranks) addRank(pass, rank, piece);
    if (call.engine === lastEngine) {
      pass.finish(SUM, call.size);
      if (call.engine === rootEngine) pass.store(SUM, root, piece.extents);
      else pass.send(SUM, rootEngine);
    } else if (call.engine === rootEngine) {
      pass.receive(RESULT, lastEngine, piece.count);
      pass.store(RESULT, root, piece.extents);
    }
  });
}
