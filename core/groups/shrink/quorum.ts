// Which survivors may shrink a group: at most one set of them, however the network splits.

/**
 * A majority of `voters`, or half of them with the lowest rank. Only a rank's own agent can say that it is no voter, so
 * any two quorums have an agent in common, whichever departures each knows of.
 */
export function hasQuorum(present: ReadonlySet<number>, voters: readonly number[]): boolean {
  const votes = 2 * voters.filter((rank) => present.has(rank)).length;
  return votes > voters.length || (votes === voters.length && present.has(Math.min(...voters)));
}
