// Rank order: like the direct reduce, but engines do not combine their ranks. The owner of a piece gets every rank's raw
// elements and reduces them from rank 0 up, so the bits do not depend on the layout.
//
// Cost: an engine sends (engines - 1) / engines of the vector for each of its ranks.
//
// Awkward case: every owner needs rank 0 first, and would queue for its engine. So owners are staggered: in turn t,
// engine e reduces rank t - e. A row then takes ranks + engines - 1 turns, in which most engines are busy.
import { type ReduceScatterPhase, OWN } from "./phases.js";

const OUT = 1;
const IN = 2;

export const rankOrderReduceScatter: ReduceScatterPhase = (pass, row) => {
  const { engine, engines, size, ranks, layout } = pass.call;
  const own = row[engine];
  // The first of this engine's ranks that some owner has yet to reduce.
  let first = 0;
  for (let turn = 0; turn < size + engines - 1; turn++) {
    const due = turn - engine;
    const isDue = own !== undefined && due >= 0 && due < size;
    if (isDue) {
      const slot = due === 0 ? OWN : IN;
      const from = layout.engineOf[due]!;
      if (from === engine) pass.load(slot, due, own);
      else pass.receive(slot, from, own.count);
    }

    if (ranks[first] === turn - engines) first++;
    for (let index = first; index < ranks.length && ranks[index]! <= turn; index++) {
      const owner = turn - ranks[index]!;
      const theirs = row[owner];
      if (owner === engine || !theirs) continue;
      pass.load(OUT, ranks[index]!, theirs);
      pass.send(OUT, owner);
    }

    if (isDue && due > 0) pass.reduce(OWN, IN);
  }
};
