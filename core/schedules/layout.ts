import type { Layout } from "./schedule.js";

/** Builds the layout in which ranks with equal ids share an engine. `engineIds` is indexed by rank. */
export function layoutOf(engineIds: readonly number[]): Layout {
  const engines = new Map<number, number>();
  const ranksOf: number[][] = [];
  const engineOf = engineIds.map((id, rank) => {
    if (!engines.has(id)) engines.set(id, ranksOf.push([]) - 1);
    const engine = engines.get(id)!;
    ranksOf[engine]!.push(rank);
    return engine;
  });
  return { engineOf, ranksOf };
}
