// Assigns each rank to a node, and to its host or its DPUs. Each host later divides the DPU ranks among its cards.
import { invalid } from "../../common/errors.js";
import { Side, type JobHost } from "../../common/api.js";
import type { NodeShare } from "../../common/agents/internal.js";
import { MAX_RANKS } from "../../common/limits.js";

export interface Place {
  readonly host: JobHost;
  readonly side: Side;
  /** Set if the command names one DPU. */
  readonly dpu?: string;
}

/** What one command asks for. */
export interface Demand {
  /** 0 means one for each slot. */
  readonly processes: number;
  readonly places: readonly Place[];
  readonly perNode?: number;
}

export interface Placement {
  /** The number of processes of each command. */
  readonly processes: number[];
  /** The nodes that have ranks, ordered by their lowest rank. */
  readonly nodes: NodeShare[];
}

export const ranksOf = ({ hostRanks, dpus }: NodeShare): number[] => [...hostRanks, ...dpus.flatMap((d) => d.ranks)];
export const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);

/** Cuts `items` into at most `parts` runs, the longer ones first. */
export function spread<Item>(items: readonly Item[], parts: number): Item[][] {
  const start = (part: number): number =>
    part * Math.floor(items.length / parts) + Math.min(part, items.length % parts);
  return Array.from({ length: Math.min(parts, items.length) }, (_, part) => items.slice(start(part), start(part + 1)));
}

/** The block size of each place in a block-cyclic layout, or undefined if none was given. Only hosts have slots. */
function blockSizesOf({ places, perNode }: Demand): number[] | undefined {
  const blockSizes = places.map(({ host, side }) => perNode ?? (side === Side.HOST ? host.slots : undefined));
  if (blockSizes.every((blockSize) => blockSize === undefined)) return undefined;
  if (blockSizes.every((blockSize) => blockSize === 0)) throw invalid("none of the hosts has a slot");
  return blockSizes.map((blockSize) => blockSize ?? 1);
}

function assign(demand: Demand, count: number): Place[] {
  const { places } = demand;
  const blockSizes =
    blockSizesOf(demand) ?? spread(Array<void>(count).fill(), places.length).map(({ length }) => length);
  const blocks = blockSizes.flatMap((blockSize, index) => (blockSize > 0 ? { blockSize, place: places[index]! } : []));
  const assigned: Place[] = [];
  for (let index = 0; assigned.length < count; index++) {
    const { blockSize, place } = blocks[index % blocks.length]!;
    assigned.push(...Array<Place>(Math.min(blockSize, count - assigned.length)).fill(place));
  }
  return assigned;
}

/**
 * Commands that have a count, the same `places` array and the same `perNode` are placed together, as if they were one
 * command. So `-n 1 x : -n 1 y` uses two nodes.
 */
export function place(demands: readonly Demand[]): Placement {
  const processes: number[] = [];
  let size = 0;
  for (const demand of demands) {
    processes.push(demand.processes || sum(blockSizesOf(demand) ?? [demand.places.length]));
    if ((size += processes.at(-1)!) > MAX_RANKS) throw invalid(`a job has at most ${MAX_RANKS} processes`);
  }
  const assigned: Place[][] = [];
  for (const [index, demand] of demands.entries()) {
    if (assigned[index]) continue;
    const alike = ({ processes, places, perNode }: Demand): boolean =>
      processes > 0 && places === demand.places && perNode === demand.perNode;
    const together = demand.processes > 0 ? [...demands.keys()].filter((other) => alike(demands[other]!)) : [index];
    const all = assign(demand, sum(together.map((member) => processes[member]!)));
    for (const member of together) assigned[member] = all.splice(0, processes[member]);
  }
  const nodes = new Map<JobHost, NodeShare>();
  for (const [rank, { host, side, dpu = "" }] of assigned.flat().entries()) {
    let node = nodes.get(host);
    if (!node) nodes.set(host, (node = { name: host.name, address: host.address, hostRanks: [], dpus: [] }));
    const card = node.dpus.find(({ name }) => name === dpu);
    if (side === Side.HOST) node.hostRanks.push(rank);
    else if (card) card.ranks.push(rank);
    else node.dpus.push({ name: dpu, ranks: [rank] });
  }
  return { processes, nodes: [...nodes.values()] };
}
