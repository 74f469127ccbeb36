// Which survivors may shrink a group: at most one set of them, however the network splits.

/** The oldest group is forgotten beyond this, which can only make a shrink of it stricter. */
const MAX_GROUPS = 4096;

/** A majority of `voters`, or half of them with the lowest rank. Any two such sets share a rank. */
export function hasQuorum(present: ReadonlySet<number>, voters: readonly number[]): boolean {
  const votes = 2 * voters.filter((rank) => present.has(rank)).length;
  return votes > voters.length || (votes === voters.length && present.has(Math.min(...voters)));
}

/** The ranks that left their groups at this agent, and that no shrink had put in a new one. They have no vote. */
export class Departures {
  private readonly groups = new Map<string, number[]>();

  add(group: string, rank: number): void {
    this.groups.set(group, [...this.of(group), rank]);
    if (this.groups.size > MAX_GROUPS) this.groups.delete(this.groups.keys().next().value!);
  }

  of(group: string): readonly number[] {
    return this.groups.get(group) ?? [];
  }
}
