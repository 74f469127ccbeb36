// Builds allreduce, reduce-scatter and allgather of large buffers from two phases, which an algorithm supplies.
//
// Each pass handles one row (see pieces.ts), in which each engine owns one piece. The reduce-scatter phase reduces
// every rank's contribution to a piece at the piece's owner. The allgather phase copies each owner's piece to all
// engines. Allreduce runs both phases in one pass, while the piece is still in cache. Only the owner finishes a piece,
// so all ranks get the same bits.
//
// Cost: each byte is loaded once and stored once. In each phase, an engine sends (engines - 1) / engines of the vector.
//
// Awkward cases: short or uneven buffers leave some engines without a piece, and both ends then skip its messages.
// In-place calls work because a pass loads a piece before it stores it, and no other pass touches that piece.
import type { Call } from "./call.js";
import { blockStarts, blockRowsOf, type Piece, type Row, rowsOf } from "./pieces.js";
import type { Passes } from "./schedule.js";
import { passesOf, type PassWriter } from "./writer.js";

/**
 * The slot for this engine's own piece. Reduce-scatter leaves it there unfinished, and allgather sends it from there.
 */
export const OWN = 0;

export type ReduceScatterPhase = (pass: PassWriter, row: Row) => void;

/** Calls `store` for every piece, including this engine's own, once the piece is in a slot. */
export type AllgatherPhase = (pass: PassWriter, row: Row, store: (slot: number, piece: Piece) => void) => void;

export function allreduce(call: Call, reduceScatterRow: ReduceScatterPhase, allgatherRow: AllgatherPhase): Passes {
  return passesOf(call, rowsOf(call), (pass, row) => {
    reduceScatterRow(pass, row);
    if (row[call.engine]) pass.finish(OWN, call.size);
    allgatherRow(pass, row, (slot, piece) => pass.storeAll(slot, piece));
  });
}

export function reduceScatter(call: Call, reduceScatterRow: ReduceScatterPhase): Passes {
  return passesOf(call, blockRowsOf(call, blockStarts(call)), (pass, row) => {
    reduceScatterRow(pass, row);
    const own = row[call.engine];
    if (!own) return;
    pass.finish(OWN, call.size);
    pass.storeRankExtents(OWN, own.rankExtents);
  });
}

export function allgather(call: Call, allgatherRow: AllgatherPhase): Passes {
  const starts = blockStarts(call);
  return passesOf(call, blockRowsOf(call, starts), (pass, row) => {
    pass.loadRankExtents(OWN, row[call.engine]?.rankExtents ?? []);
    allgatherRow(pass, row, (slot, piece) => pass.storeBlocks(slot, piece, starts));
  });
}
