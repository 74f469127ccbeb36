// Broadcast and reduce, a chunk at a time, down or up a tree of engines that hangs from the root's engine.
//
// Cost: a binomial tree is log2(engines) deep, but its top moves every chunk that many times. A chain moves each chunk
// once per engine, but is engines - 1 deep, which only a long pipeline of chunks makes up for.
//
// Awkward case: the root's engine may be any, so trees are made of places, counted round the ring from it.
import { type Call, combines } from "./call.js";
import { chunksOf } from "./pieces.js";
import type { Plan } from "./schedule.js";
import { planOf } from "./writer.js";

/** A tree over the places from 0, its top, to `places - 1`. */
export interface Tree {
  parent(place: number): number;
  /** Those with the smallest subtrees first. */
  children(place: number, places: number): number[];
}

export const binomial: Tree = {
  parent: (place) => place & (place - 1),
  children(place, places) {
    const children = [];
    for (let bit = 1; (place & bit) === 0 && place + bit < places; bit *= 2) children.push(place + bit);
    return children;
  },
};

export const chain: Tree = {
  parent: (place) => place - 1,
  children: (place, places) => (place + 1 < places ? [place + 1] : []),
};

interface Neighbours {
  readonly parent: number | undefined;
  readonly children: readonly { readonly engine: number; readonly isLeaf: boolean }[];
}

function neighboursIn(tree: Tree, { engine, engines, layout, signature }: Call): Neighbours {
  const top = layout.engineOf[signature.root]!;
  const place = (engine - top + engines) % engines;
  return {
    parent: place === 0 ? undefined : (top + tree.parent(place)) % engines,
    children: tree.children(place, engines).map((child) => ({
      engine: (top + child) % engines,
      isLeaf: tree.children(child, engines).length === 0,
    })),
  };
}

export function broadcast(call: Call, tree: Tree): Plan {
  const { parent, children } = neighboursIn(tree, call);
  const deepestFirst = children.toReversed();
  return planOf(call, chunksOf(call), (pass, piece) => {
    if (parent === undefined) pass.load(0, call.signature.root, piece);
    else pass.receive(0, parent, piece.count);
    for (const child of deepestFirst) pass.send(0, child.engine);
    pass.storeBroadcast(0, piece);
  });
}

export function reduce(call: Call, tree: Tree): Plan {
  const { parent, children } = neighboursIn(tree, call);
  return planOf(call, chunksOf(call), (pass, piece) => {
    pass.combine(0, 2, piece);
    children.forEach(({ engine, isLeaf }, index) => {
      const slot = 1 + (index % 2);
      pass.receive(slot, engine, piece.count, !isLeaf || combines(call, engine));
      pass.reduce(0, slot);
    });
    if (parent === undefined) {
      pass.finish(0, call.size);
      pass.store(0, call.signature.root, piece.runs);
    } else pass.send(0, parent);
  });
}
