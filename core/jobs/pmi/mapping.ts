// PMI_process_mapping, which tells MPI which ranks can share memory: (vector,(firstNode,nodes,ranksPerNode),...).

/** The longest value that MPICH 4 can read. If the key is absent, MPICH groups ranks by host name. */
const MAX_LENGTH = 673;

type Block = [firstNode: number, nodes: number, ranksPerNode: number];

function blocksOf(nodes: readonly number[]): Block[] {
  const blocks: Block[] = [];
  for (let from = 0, to = 0; from < nodes.length; from = to) {
    while (nodes[to] === nodes[from]) to++;
    const last = blocks.at(-1);
    if (last && last[0] + last[1] === nodes[from] && last[2] === to - from) last[1]++;
    else blocks.push([nodes[from]!, 1, to - from]);
  }
  return blocks;
}

/**
 * The length of the shortest prefix that generates `nodes` when repeated, from the Knuth-Morris-Pratt failure table.
 */
function periodOf(nodes: readonly number[]): number {
  const borders = [0];
  for (let at = 1, border = 0; at < nodes.length; at++) {
    while (border > 0 && nodes[at] !== nodes[border]) border = borders[border - 1]!;
    borders.push(nodes[at] === nodes[border] ? ++border : border);
  }
  return nodes.length - borders.at(-1)!;
}

/** A host and its DPU count as two nodes. Returns undefined if the mapping is too long. */
export function processMapping(machines: readonly unknown[]): string | undefined {
  const numbers = new Map([...new Set(machines)].map((machine, number) => [machine, number]));
  const nodes = machines.map((machine) => numbers.get(machine)!);
  // Blocks repeat until all ranks are placed. Not every client supports that, so the full form is tried first.
  return [nodes, nodes.slice(0, periodOf(nodes))]
    .map(
      (ranks) =>
        `(vector,${blocksOf(ranks)
          .map((block) => `(${block.join()})`)
          .join()})`,
    )
    .find((text) => text.length <= MAX_LENGTH);
}
