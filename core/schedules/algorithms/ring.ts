// Ring: all the pieces of a row travel around the engines at once. In the reduce-scatter phase, a piece starts at the
// engine after its owner, and each engine adds its contribution. In the allgather phase, the result goes around again.
//
// Cost: as many elements as the direct algorithm, over only two connections. However, each phase takes engines - 1 hops
// in sequence, and the reduce-scatter phase sends f16 and bf16 widened from its second hop on.
//
// Awkward cases: the slots rotate, so that a hop's receive need not wait for the previous hop's send. With one engine
// there are no hops.
import { hasSeveralRanks, engineAt } from "../call.js";
import { SLOTS_PER_PASS } from "../schedule.js";
import { type ReduceScatterPhase, OWN, type AllgatherPhase } from "../phases.js";

/** The slot for the piece whose owner is `distance` steps away on the ring. */
const slotAt = (distance: number): number => (OWN + distance) % SLOTS_PER_PASS;

export const ringReduceScatter: ReduceScatterPhase = (pass, row) => {
  const { call } = pass;
  const previous = engineAt(call, -1);
  const farthest = call.engines - 1;
  const first = row[previous];
  if (first) pass.combine(slotAt(farthest), slotAt(farthest + 1), first);
  for (let ahead = farthest; ahead > 0; ahead--) {
    const incoming = row[engineAt(call, ahead - 1)];
    const partial = ahead < farthest || hasSeveralRanks(call, previous);
    if (incoming) pass.receive(slotAt(ahead - 1), previous, incoming.count, partial);
    if (row[engineAt(call, ahead)]) pass.send(slotAt(ahead), engineAt(call, 1));
    if (incoming) pass.add(slotAt(ahead - 1), slotAt(ahead + 1), incoming);
  }
};

export const ringAllgather: AllgatherPhase = (pass, row, store) => {
  const { call } = pass;
  for (let behind = 0; behind < call.engines; behind++) {
    const isLast = behind === call.engines - 1;
    const incoming = isLast ? undefined : row[engineAt(call, -behind - 1)];
    if (incoming) pass.receive(slotAt(behind + 1), engineAt(call, -1), incoming.count);
    const piece = row[engineAt(call, -behind)];
    if (!piece) continue;
    if (!isLast) pass.send(slotAt(behind), engineAt(call, 1));
    store(slotAt(behind), piece);
  }
};
