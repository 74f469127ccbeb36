// The quorum lets at most one set of survivors shrink a group, however the network splits.
//
// - A missing rank counts towards the group's size unless its own agent says that it exited, left or lost its DPU.
// - A rank that has shrunk the group without this side still counts, even after it exits.
// - Each shrink counts the group that it is called on. So 5 ranks can become 3 and then 2, but the ranks left behind
//   can never form a second group.
// - Each subgroup has its own quorum, so two subgroups may go on on different sides of a partition.
// - A three-way split may leave no quorum anywhere.

/**
 * A quorum is a majority of `voters`, or half of them including the lowest rank. Only a rank's own agent can remove it
 * from `voters`. So any two quorums share an agent, even if they know of different departures.
 */
export function hasQuorum(present: ReadonlySet<number>, voters: readonly number[]): boolean {
  const votes = 2 * voters.filter((rank) => present.has(rank)).length;
  return votes > voters.length || (votes === voters.length && present.has(Math.min(...voters)));
}
