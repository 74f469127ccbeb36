// Recursive doubling, for allreduce: engines swap all they have reduced with the engine 1, 2, 4 ... places away. Both
// of a pair reduce the same two values, and a reduce is commutative to the bit, so all end with the same bits.
//
// Cost: log2(engines) exchanges, the fewest possible, but each is of the whole vector.
//
// Awkward case: engines beyond the largest power of two hand their part to a proxy below it, and get the result back.
// That adds two messages to the longest path.
import { type Call, combines } from "./call.js";
import { chunksOf } from "./pieces.js";
import { SLOTS_PER_PASS } from "./schedule.js";
import type { Plan } from "./schedule.js";
import { planOf } from "./writer.js";

export function recursiveDoubling(call: Call): Plan {
  const { engine, engines } = call;
  const paired = 2 ** Math.floor(Math.log2(engines));
  const isProxy = (candidate: number): boolean => candidate + paired < engines;

  return planOf(call, chunksOf(call), (pass, piece) => {
    let sum = 0;
    pass.combine(sum, 2, piece);
    if (engine >= paired) {
      pass.send(sum, engine - paired);
      pass.receive(1, engine - paired, piece.count);
      pass.storeAll(1, piece);
      return;
    }

    if (isProxy(engine)) {
      pass.receive(2, engine + paired, piece.count, combines(call, engine + paired));
      pass.reduce(sum, 2);
    }
    for (let distance = 1; distance < paired; distance *= 2) {
      const peer = engine ^ distance;
      const next = (sum + 1) % SLOTS_PER_PASS;
      pass.receive(next, peer, piece.count, distance > 1 || isProxy(peer) || combines(call, peer));
      pass.send(sum, peer);
      // Reducing into what arrived leaves the slot being sent unwritten, so the reduce need not wait for the send.
      pass.reduce(next, sum);
      sum = next;
    }
    pass.finish(sum, call.size);
    if (isProxy(engine)) pass.send(sum, engine + paired);
    pass.storeAll(sum, piece);
  });
}
