// Allreduce, reduce-scatter and allgather of large buffers, from two halves. A pass takes a row, in which each
// engine owns one piece. To *reduce* is to bring every rank's contribution to each piece to its owner; to *spread* is to
// hand each owner's piece to all engines. Reduce-scatter reduces, allgather spreads, and allreduce does both while the
// piece is still in cache. A piece is reduced in one place, so all ranks get the same bits.
//
// Cost: each byte is loaded once and stored once. Each half sends (engines - 1) / engines of the vector per engine.
//
// Awkward cases: short or uneven buffers leave some engines without a piece, and both ends then skip its messages.
// A pass loads a piece before it stores it, and no other pass touches that piece, so all this works in place.
import type { Call } from "./call.js";
import { blockStarts, blockRowsOf, type Piece, type Row, rowsOf } from "./pieces.js";
import type { Plan } from "./schedule.js";
import { planOf, type PassWriter } from "./writer.js";

/** The slot in which a reduce leaves this engine's piece, not yet finished, and a spread finds it. */
export const OWN = 0;

export type ReduceScatterPhase = (pass: PassWriter, row: Row) => void;

/** Calls `store` for each piece, this engine's too, when a slot holds it. */
export type AllgatherPhase = (pass: PassWriter, row: Row, store: (slot: number, piece: Piece) => void) => void;

export function allreduce(call: Call, reduceScatterRow: ReduceScatterPhase, allgatherRow: AllgatherPhase): Plan {
  return planOf(call, rowsOf(call), (pass, row) => {
    reduceScatterRow(pass, row);
    if (row[call.engine]) pass.finish(OWN, call.size);
    allgatherRow(pass, row, (slot, piece) => pass.storeAll(slot, piece));
  });
}

export function reduceScatter(call: Call, reduceScatterRow: ReduceScatterPhase): Plan {
  return planOf(call, blockRowsOf(call, blockStarts(call)), (pass, row) => {
    reduceScatterRow(pass, row);
    const own = row[call.engine];
    if (!own) return;
    pass.finish(OWN, call.size);
    pass.storeShares(OWN, own.shares);
  });
}

export function allgather(call: Call, allgatherRow: AllgatherPhase): Plan {
  const starts = blockStarts(call);
  return planOf(call, blockRowsOf(call, starts), (pass, row) => {
    pass.loadShares(OWN, row[call.engine]?.shares ?? []);
    allgatherRow(pass, row, (slot, piece) => pass.storeBlocks(slot, piece, starts));
  });
}
