// Broadcast and reduce over a tree of engines, one chunk at a time. The tree starts at the root rank's engine.
//
// Cost: a binomial tree is log2(engines) deep, but its root moves every chunk that many times. A chain moves each chunk
// once per engine, but is engines - 1 deep, so it is faster only when there are many chunks to pipeline.
//
// Awkward case: any engine may serve the root, so trees use virtual ranks: vrank = (engine - rootEngine) mod engines.
import { type Call, hasSeveralRanks } from "../call.js";
import { chunksOf } from "../pieces.js";
import type { Passes } from "../schedule.js";
import { passesOf } from "../writer.js";

/** A tree over the virtual ranks from 0, its root, to `size - 1`. */
export interface Tree {
  parent(vrank: number): number;
  /** The children with the smallest subtrees come first. */
  children(vrank: number, size: number): number[];
}

export const binomial: Tree = {
  parent: (vrank) => vrank & (vrank - 1),
  children(vrank, size) {
    const children = [];
    for (let bit = 1; (vrank & bit) === 0 && vrank + bit < size; bit *= 2) children.push(vrank + bit);
    return children;
  },
};

export const chain: Tree = {
  parent: (vrank) => vrank - 1,
  children: (vrank, size) => (vrank + 1 < size ? [vrank + 1] : []),
};

interface Neighbours {
  readonly parent: number | undefined;
  readonly children: readonly { readonly engine: number; readonly isLeaf: boolean }[];
}

function neighboursIn(tree: Tree, { engine, engines, layout, signature }: Call): Neighbours {
  const rootEngine = layout.engineOf[signature.root]!;
  const vrank = (engine - rootEngine + engines) % engines;
  return {
    parent: vrank === 0 ? undefined : (rootEngine + tree.parent(vrank)) % engines,
    children: tree.children(vrank, engines).map((child) => ({
      engine: (rootEngine + child) % engines,
      isLeaf: tree.children(child, engines).length === 0,
    })),
  };
}

export function broadcast(call: Call, tree: Tree): Passes {
  const { parent, children } = neighboursIn(tree, call);
  const deepestFirst = children.toReversed();
  return passesOf(call, chunksOf(call), (pass, piece) => {
    if (parent === undefined) pass.load(0, call.signature.root, piece);
    else pass.receive(0, parent, piece.count);
    for (const child of deepestFirst) pass.send(0, child.engine);
    pass.storeBroadcast(0, piece);
  });
}

export function reduce(call: Call, tree: Tree): Passes {
  const { parent, children } = neighboursIn(tree, call);
  return passesOf(call, chunksOf(call), (pass, piece) => {
    pass.combine(0, 2, piece);
    children.forEach(({ engine, isLeaf }, index) => {
      const slot = 1 + (index % 2);
      pass.receive(slot, engine, piece.count, !isLeaf || hasSeveralRanks(call, engine));
      pass.reduce(0, slot);
    });
    if (parent === undefined) {
      pass.finish(0, call.size);
      pass.store(0, call.signature.root, piece.extents);
    } else pass.send(0, parent);
  });
}
