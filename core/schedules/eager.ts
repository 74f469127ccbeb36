// Eager: a small call's payload rides on the agreement round, which hands every engine what every other published.
// Each engine then works out its own ranks' results, reducing in the same order as all the others.
//
// Cost: no message beyond the round that every call needs, but every engine gets every part, wanted or not.
//
// Awkward cases: an engine publishes the reduce of its ranks, unless the order of ranks matters; then it publishes each
// rank's input. All loads come before the round and all stores after it, so working in place needs no care.
import { Collective } from "../../common/api.js";
import { type Call, combines, isInPlace, type Shape } from "./call.js";
import { allBlocks, blockStarts, packBlocks, type Piece, pieceOf } from "./pieces.js";
import type { Schedule } from "./schedule.js";
import { EagerWriter } from "./writer.js";

export interface Eager {
  /** What all engines publish together. No buffer of the call is longer. */
  bytes(shape: Shape): number;
  write(call: Call, open: EagerWriter, close: EagerWriter): void;
}

export function eagerSchedule(call: Call, eager: Eager): Schedule {
  const open = new EagerWriter(call);
  const close = new EagerWriter(call);
  if (eager.bytes(call) > 0) eager.write(call, open, close);
  return { kind: "eager", open: open.steps, close: close.steps };
}

const SUM = 0;
const PART = 1;
const RESULT = 2;

function publishInputs(open: EagerWriter, piece: Piece): void {
  for (const rank of open.call.ranks) {
    open.load(PART, rank, piece);
    open.publish(PART);
  }
}

/** Reduces the published inputs of the first `ranks` ranks into SUM, and calls `reduced` after each. */
function reduceInputs(close: EagerWriter, count: number, ranks: number, reduced?: (ranks: number) => void): void {
  const taken = new Array<number>(close.call.engines).fill(0);
  for (let rank = 0; rank < ranks; rank++) {
    const engine = close.call.layout.engineOf[rank]!;
    close.collect(rank === 0 ? SUM : PART, engine, count * taken[engine]!++, count);
    if (rank > 0) close.reduce(SUM, PART);
    reduced?.(rank + 1);
  }
}

function reduceEngines(close: EagerWriter, count: number): void {
  for (let engine = 0; engine < close.call.engines; engine++) {
    close.collect(engine === 0 ? SUM : PART, engine, 0, count, combines(close.call, engine));
    if (engine > 0) close.reduce(SUM, PART);
  }
}

/** A reduce of all ranks' vectors of `countOf` elements. Engines that have a use for it `store` it from SUM. */
function reduction(
  countOf: (shape: Shape) => number,
  store: (close: EagerWriter, whole: Piece) => void,
  isWanted: (call: Call) => boolean = () => true,
): Eager {
  return {
    bytes(shape) {
      const { signature, size, layout, rawBytes, partialBytes } = shape;
      if (signature.reproducible) return countOf(shape) * size * rawBytes;
      const widths = layout.ranksOf.reduce((sum, _, at) => sum + (combines(shape, at) ? partialBytes : rawBytes), 0);
      return countOf(shape) * widths;
    },
    write(call, open, close) {
      const whole = pieceOf(0, countOf(call));
      if (call.signature.reproducible) publishInputs(open, whole);
      else {
        open.combine(SUM, PART, whole);
        open.publish(SUM);
      }
      if (!isWanted(call)) return;
      if (call.signature.reproducible) reduceInputs(close, whole.count, call.size);
      else reduceEngines(close, whole.count);
      close.finish(SUM, call.size);
      store(close, whole);
    },
  };
}

const vectorCount = ({ signature }: Shape): number => signature.count;
const servesRoot = ({ engine, layout, signature }: Call): boolean => layout.engineOf[signature.root] === engine;

/** The agreement round is a barrier in itself. */
export const barrier: Eager = { bytes: () => 0, write() {} };

export const allreduce = reduction(vectorCount, (close, whole) => close.storeAll(SUM, whole));

export const reduce = reduction(
  vectorCount,
  (close, whole) => close.store(SUM, close.call.signature.root, whole.runs),
  servesRoot,
);

export const reduceScatter = reduction(allBlocks, (close) => {
  const starts = blockStarts(close.call);
  for (const rank of close.call.ranks) {
    const count = starts[rank + 1]! - starts[rank]!;
    if (count > 0) close.store(SUM, rank, [{ at: starts[rank]!, offset: 0, count }]);
  }
});

/** Scan and exscan. */
export const prefix: Eager = {
  bytes: ({ signature, size, rawBytes }) => signature.count * size * rawBytes,
  write({ signature, ranks, layout, engine }, open, close) {
    const whole = pieceOf(0, signature.count);
    const own = signature.collective === Collective.SCAN ? 1 : 0;
    publishInputs(open, whole);
    reduceInputs(close, whole.count, ranks.at(-1)! + own, (reduced) => {
      const rank = reduced - own;
      if (layout.engineOf[rank] !== engine) return;
      close.duplicate(RESULT, SUM);
      close.finish(RESULT, reduced);
      close.store(RESULT, rank, whole.runs);
    });
  },
};

export const broadcast: Eager = {
  bytes: ({ signature, rawBytes }) => signature.count * rawBytes,
  write(call, open, close) {
    const { count, root } = call.signature;
    const whole = pieceOf(0, count);
    if (servesRoot(call)) {
      open.load(PART, root, whole);
      open.publish(PART);
    }
    close.collect(PART, call.layout.engineOf[root]!, 0, count);
    close.storeBroadcast(PART, whole);
  },
};

export const allgather: Eager = {
  bytes: (shape) => allBlocks(shape) * shape.rawBytes,
  write(call, open, close) {
    const starts = blockStarts(call);
    const [own] = packBlocks(call.ranks, starts, Infinity);
    if (own) {
      open.loadShares(PART, own.at(0).shares);
      open.publish(PART);
    }
    // The blocks are put in rank order once, so that each rank then takes a single copy.
    const taken = new Array<number>(call.engines).fill(0);
    call.layout.engineOf.forEach((engine, rank) => {
      const count = starts[rank + 1]! - starts[rank]!;
      if (count > 0) close.collectRun(RESULT, engine, { at: starts[rank]!, offset: taken[engine]!, count });
      taken[engine]! += count;
    });
    close.storeBlocks(RESULT, pieceOf(0, starts.at(-1)!), starts);
  },
};

export const alltoall: Eager = {
  bytes: ({ signature, size, rawBytes }) => signature.count * size * size * rawBytes,
  write(call, open, close) {
    const { count } = call.signature;
    const input = pieceOf(0, count * call.size);
    publishInputs(open, input);
    call.layout.ranksOf.forEach((senders, engine) => {
      close.collect(PART, engine, 0, senders.length * input.count);
      for (const [index, sender] of senders.entries()) {
        for (const rank of call.ranks) {
          if (rank === sender && isInPlace(call, rank)) continue;
          close.store(PART, rank, [{ at: index * input.count + rank * count, offset: sender * count, count }]);
        }
      }
    });
  },
};
