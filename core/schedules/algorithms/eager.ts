// Eager: a small call's data travels in the agreement round, which gives every engine the payload that each engine
// published. Each engine then computes its own ranks' results. All engines reduce in the same order.
//
// Cost: no messages beyond the round that every call needs. However, every engine gets every payload, needed or not.
//
// Awkward cases: an engine publishes the reduction of its ranks, unless the order of ranks matters. In that case it
// publishes each rank's input. All loads precede the round and all stores follow it, so in-place calls are safe.
import { Collective } from "../../../common/api.js";
import { type Call, hasSeveralRanks, isInPlace, type SharedFacts } from "../call.js";
import { allBlocks, blockStarts, packBlocks, type Piece, pieceOf } from "../pieces.js";
import type { Schedule } from "../schedule.js";
import { EagerWriter } from "../writer.js";

export interface Eager {
  /** The bytes that all engines publish in total. No buffer of the call is longer than this. */
  bytes(facts: SharedFacts): number;
  write(call: Call, before: EagerWriter, after: EagerWriter): void;
}

export function eagerSchedule(call: Call, eager: Eager): Schedule {
  const before = new EagerWriter(call);
  const after = new EagerWriter(call);
  if (eager.bytes(call) > 0) eager.write(call, before, after);
  return { kind: "eager", before: before.steps, after: after.steps };
}

const SUM = 0;
const PART = 1;
const RESULT = 2;

function publishInputs(before: EagerWriter, piece: Piece): void {
  for (const rank of before.call.ranks) {
    before.load(PART, rank, piece);
    before.publish(PART);
  }
}

/** Reduces the published inputs of the first `ranks` ranks into SUM, and calls `reduced` after each. */
function reduceInputs(after: EagerWriter, count: number, ranks: number, reduced?: (ranks: number) => void): void {
  const taken = new Array<number>(after.call.engines).fill(0);
  for (let rank = 0; rank < ranks; rank++) {
    const engine = after.call.layout.engineOf[rank]!;
    after.collect(rank === 0 ? SUM : PART, engine, count * taken[engine]!++, count);
    if (rank > 0) after.reduce(SUM, PART);
    reduced?.(rank + 1);
  }
}

function reduceEngines(after: EagerWriter, count: number): void {
  for (let engine = 0; engine < after.call.engines; engine++) {
    after.collect(engine === 0 ? SUM : PART, engine, 0, count, hasSeveralRanks(after.call, engine));
    if (engine > 0) after.reduce(SUM, PART);
  }
}

/** Reduces all ranks' vectors of `countOf` elements. Engines that need the result then `store` it from slot SUM. */
function reduction(
  countOf: (facts: SharedFacts) => number,
  store: (after: EagerWriter, whole: Piece) => void,
  needsResult: (call: Call) => boolean = () => true,
): Eager {
  return {
    bytes(facts) {
      const { signature, size, layout, rawBytes, partialBytes } = facts;
      if (signature.reproducible) return countOf(facts) * size * rawBytes;
      const widths = layout.ranksOf.reduce(
        (sum, _, at) => sum + (hasSeveralRanks(facts, at) ? partialBytes : rawBytes),
        0,
      );
      return countOf(facts) * widths;
    },
    write(call, before, after) {
      const whole = pieceOf(0, countOf(call));
      if (call.signature.reproducible) publishInputs(before, whole);
      else {
        before.combine(SUM, PART, whole);
        before.publish(SUM);
      }
      if (!needsResult(call)) return;
      if (call.signature.reproducible) reduceInputs(after, whole.count, call.size);
      else reduceEngines(after, whole.count);
      after.finish(SUM, call.size);
      store(after, whole);
    },
  };
}

const vectorCount = ({ signature }: SharedFacts): number => signature.count;
const servesRoot = ({ engine, layout, signature }: Call): boolean => layout.engineOf[signature.root] === engine;

/** The agreement round is already a barrier. */
export const barrier: Eager = { bytes: () => 0, write() {} };

export const allreduce = reduction(vectorCount, (after, whole) => after.storeAll(SUM, whole));

export const reduce = reduction(
  vectorCount,
  (after, whole) => after.store(SUM, after.call.signature.root, whole.extents),
  servesRoot,
);

export const reduceScatter = reduction(allBlocks, (after) => {
  const starts = blockStarts(after.call);
  for (const rank of after.call.ranks) {
    const count = starts[rank + 1]! - starts[rank]!;
    if (count > 0) after.store(SUM, rank, [{ at: starts[rank]!, offset: 0, count }]);
  }
});

/** Scan and exscan. */
export const prefix: Eager = {
  bytes: ({ signature, size, rawBytes }) => signature.count * size * rawBytes,
  write({ signature, ranks, layout, engine }, before, after) {
    const whole = pieceOf(0, signature.count);
    const own = signature.collective === Collective.SCAN ? 1 : 0;
    publishInputs(before, whole);
    reduceInputs(after, whole.count, ranks.at(-1)! + own, (reduced) => {
      const rank = reduced - own;
      if (layout.engineOf[rank] !== engine) return;
      after.duplicate(RESULT, SUM);
      after.finish(RESULT, reduced);
      after.store(RESULT, rank, whole.extents);
    });
  },
};

export const broadcast: Eager = {
  bytes: ({ signature, rawBytes }) => signature.count * rawBytes,
  write(call, before, after) {
    const { count, root } = call.signature;
    const whole = pieceOf(0, count);
    if (servesRoot(call)) {
      before.load(PART, root, whole);
      before.publish(PART);
    }
    after.collect(PART, call.layout.engineOf[root]!, 0, count);
    after.storeBroadcast(PART, whole);
  },
};

export const allgather: Eager = {
  bytes: (facts) => allBlocks(facts) * facts.rawBytes,
  write(call, before, after) {
    const starts = blockStarts(call);
    const [own] = packBlocks(call.ranks, starts, Infinity);
    if (own) {
      before.loadRankExtents(PART, own.at(0).rankExtents);
      before.publish(PART);
    }
    // The blocks are put in rank order once, so that each rank then takes a single copy.
    const taken = new Array<number>(call.engines).fill(0);
    call.layout.engineOf.forEach((engine, rank) => {
      const count = starts[rank + 1]! - starts[rank]!;
      if (count > 0) after.collectExtent(RESULT, engine, { at: starts[rank]!, offset: taken[engine]!, count });
      taken[engine]! += count;
    });
    after.storeBlocks(RESULT, pieceOf(0, starts.at(-1)!), starts);
  },
};

export const alltoall: Eager = {
  bytes: ({ signature, size, rawBytes }) => signature.count * size * size * rawBytes,
  write(call, before, after) {
    const { count } = call.signature;
    const input = pieceOf(0, count * call.size);
    publishInputs(before, input);
    call.layout.ranksOf.forEach((senders, engine) => {
      after.collect(PART, engine, 0, senders.length * input.count);
      for (const [index, sender] of senders.entries()) {
        for (const rank of call.ranks) {
          if (rank === sender && isInPlace(call, rank)) continue;
          after.store(PART, rank, [{ at: index * input.count + rank * count, offset: sender * count, count }]);
        }
      }
    });
  },
};
