// The quorum lets at most one set of survivors shrink a group, however the network splits.

/**
 * A quorum is a majority of `voters`, or half of them including the lowest rank. Only a rank's own agent can remove it
 * from `voters`. So any two quorums share an agent, even if they know of different departures.
 */
export function hasQuorum(present: ReadonlySet<number>, voters: readonly number[]): boolean {
  const votes = 2 * voters.filter((rank) => present.has(rank)).length;
  return votes > voters.length || (votes === voters.length && present.has(Math.min(...voters)));
}
