// Which node, and which side of it, each rank runs on. A host shares its node's DPU ranks among its cards later.
import { invalid } from "../../common/errors.js";
import { Side, type JobHost } from "../../common/api.js";
import type { NodeShare } from "../../common/agents/internal.js";
import { MAX_RANKS } from "../../common/limits.js";

export interface Place {
  readonly host: JobHost;
  readonly side: Side;
  /** One card of several. */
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
  /** For each command. */
  readonly processes: number[];
  /** Only those with a rank, in the order of their first. */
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

/** How many each place takes in its turn; undefined if nobody has said. Slots describe hosts, and not their cards. */
function turnsOf({ places, perNode }: Demand): number[] | undefined {
  const turns = places.map(({ host, side }) => perNode ?? (side === Side.HOST ? host.slots : undefined));
  if (turns.every((turn) => turn === undefined)) return undefined;
  if (turns.every((turn) => turn === 0)) throw invalid("none of the hosts has a slot");
  return turns.map((turn) => turn ?? 1);
}

function deal(demand: Demand, count: number): Place[] {
  const { places } = demand;
  const turns = turnsOf(demand) ?? spread(Array<void>(count).fill(), places.length).map(({ length }) => length);
  const takers = turns.flatMap((turn, index) => (turn > 0 ? { turn, place: places[index]! } : []));
  const dealt: Place[] = [];
  for (let index = 0; dealt.length < count; index++) {
    const { turn, place } = takers[index % takers.length]!;
    dealt.push(...Array<Place>(Math.min(turn, count - dealt.length)).fill(place));
  }
  return dealt;
}

/** Commands with a count, the same `places` array and the same `perNode` are dealt as one, so that they share fairly. */
export function place(demands: readonly Demand[]): Placement {
  const processes: number[] = [];
  let size = 0;
  for (const demand of demands) {
    processes.push(demand.processes || sum(turnsOf(demand) ?? [demand.places.length]));
    if ((size += processes.at(-1)!) > MAX_RANKS) throw invalid(`a job has at most ${MAX_RANKS} processes`);
  }
  const dealt: Place[][] = [];
  for (const [index, demand] of demands.entries()) {
    if (dealt[index]) continue;
    const alike = ({ processes, places, perNode }: Demand): boolean =>
      processes > 0 && places === demand.places && perNode === demand.perNode;
    const pool = demand.processes > 0 ? [...demands.keys()].filter((other) => alike(demands[other]!)) : [index];
    const all = deal(demand, sum(pool.map((member) => processes[member]!)));
    for (const member of pool) dealt[member] = all.splice(0, processes[member]);
  }
  const nodes = new Map<JobHost, NodeShare>();
  for (const [rank, { host, side, dpu = "" }] of dealt.flat().entries()) {
    let node = nodes.get(host);
    if (!node) nodes.set(host, (node = { name: host.name, address: host.address, hostRanks: [], dpus: [] }));
    const card = node.dpus.find(({ name }) => name === dpu);
    if (side === Side.HOST) node.hostRanks.push(rank);
    else if (card) card.ranks.push(rank);
    else node.dpus.push({ name: dpu, ranks: [rank] });
  }
  return { processes, nodes: [...nodes.values()] };
}
