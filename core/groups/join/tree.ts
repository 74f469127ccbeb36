// A new table travels down a tree of the group's agents, so that no agent sends it more than a few times.

const FANOUT = 16;

/** Splits the items into at most FANOUT subtrees. Each lists its root first. */
export function subtrees<Item>(items: readonly Item[]): Item[][] {
  const each = Math.ceil(items.length / FANOUT);
  const parts: Item[][] = [];
  for (let first = 0; first < items.length; first += each) parts.push(items.slice(first, first + each));
  return parts;
}
