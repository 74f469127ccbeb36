// Recursive doubling, for allreduce. In round k, engine e exchanges its partial result with engine e XOR 2^k. Both
// reduce the same two values, and every op is commutative bit for bit, so all engines end with the same bits.
//
// Cost: log2(engines) exchanges, the fewest possible, but each carries the whole vector.
//
// Awkward case: each engine beyond the largest power of two sends its data to a lower engine, its proxy, and gets the
// result back. That adds two messages to the longest path.
import { type Call, hasSeveralRanks } from "../call.js";
import { chunksOf } from "../pieces.js";
import { type Passes, SLOTS_PER_PASS } from "../schedule.js";
import { passesOf } from "../writer.js";

export function recursiveDoubling(call: Call): Passes {
  const { engine, engines } = call;
  const paired = 2 ** Math.floor(Math.log2(engines));
  const isProxy = (candidate: number): boolean => candidate + paired < engines;

  return passesOf(call, chunksOf(call), (pass, piece) => {
    let sum = 0;
    pass.combine(sum, 2, piece);
    if (engine >= paired) {
      pass.send(sum, engine - paired);
      pass.receive(1, engine - paired, piece.count);
      pass.storeAll(1, piece);
      return;
    }

    if (isProxy(engine)) {
      pass.receive(2, engine + paired, piece.count, hasSeveralRanks(call, engine + paired));
      pass.reduce(sum, 2);
    }
    for (let distance = 1; distance < paired; distance *= 2) {
      const peer = engine ^ distance;
      const next = (sum + 1) % SLOTS_PER_PASS;
      pass.receive(next, peer, piece.count, distance > 1 || isProxy(peer) || hasSeveralRanks(call, peer));
      pass.send(sum, peer);
      // Reduce into the slot that was received, so that this step need not wait for the send to finish.
      pass.reduce(next, sum);
      sum = next;
    }
    pass.finish(sum, call.size);
    if (isProxy(engine)) pass.send(sum, engine + paired);
    pass.storeAll(sum, piece);
  });
}
