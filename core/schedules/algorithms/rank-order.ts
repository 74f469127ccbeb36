// Rank order: like the direct reduce-scatter, except that engines do not reduce their own ranks first. The owner of a
// piece gets every rank's raw elements and reduces them from rank 0 up, so the bits do not depend on the layout.
//
// Cost: an engine sends (engines - 1) / engines of the vector for each of its ranks.
//
// Awkward case: every owner needs rank 0 first, which would make rank 0's engine a bottleneck. The owners are therefore
// staggered: in round t, engine e reduces rank t - e. A row takes ranks + engines - 1 rounds.
import { type ReduceScatterPhase, OWN } from "../phases.js";

const OUT = 1;
const IN = 2;

export const rankOrderReduceScatter: ReduceScatterPhase = (pass, row) => {
  const { engine, engines, size, ranks, layout } = pass.call;
  const own = row[engine];
  // The first of this engine's ranks that some owner has yet to reduce.
  let first = 0;
  for (let round = 0; round < size + engines - 1; round++) {
    const due = round - engine;
    const isDue = own !== undefined && due >= 0 && due < size;
    if (isDue) {
      const slot = due === 0 ? OWN : IN;
      const from = layout.engineOf[due]!;
      if (from === engine) pass.load(slot, due, own);
      else pass.receive(slot, from, own.count);
    }

    if (ranks[first] === round - engines) first++;
    for (let index = first; index < ranks.length && ranks[index]! <= round; index++) {
      const owner = round - ranks[index]!;
      const theirs = row[owner];
      if (owner === engine || !theirs) continue;
      pass.load(OUT, ranks[index]!, theirs);
      pass.send(OUT, owner);
    }

    if (isDue && due > 0) pass.reduce(OWN, IN);
  }
};
