// Ring: every piece of a row goes round the engines at once. To reduce, a piece starts just after its owner and
// gathers contributions until it gets there; to spread, it goes round once more.
//
// Cost: the bytes of the direct algorithm over two connections, however many engines there are. But each half is
// engines - 1 hops, one after another, and f16 and bf16 are widened from the second hop of the reduce.
//
// Awkward cases: the slots rotate, so that one hop's receive need not wait for the last hop's send. With one engine
// there are no hops.
import { combines, engineAt } from "./call.js";
import { SLOTS_PER_PASS } from "./schedule.js";
import { type ReduceScatterPhase, OWN, type AllgatherPhase } from "./phases.js";

/** The slot of the piece owned by the engine `distance` places away. */
const slotAt = (distance: number): number => (OWN + distance) % SLOTS_PER_PASS;

export const ringReduceScatter: ReduceScatterPhase = (pass, row) => {
  const { call } = pass;
  const previous = engineAt(call, -1);
  const farthest = call.engines - 1;
  const first = row[previous];
  if (first) pass.combine(slotAt(farthest), slotAt(farthest + 1), first);
  for (let ahead = farthest; ahead > 0; ahead--) {
    const incoming = row[engineAt(call, ahead - 1)];
    const partial = ahead < farthest || combines(call, previous);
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
