// Checks that send counts match receive counts, as in alltoallv, without sending all n² counts to every engine. Each
// rank adds a hash of (sender, receiver, count) for each send and subtracts one for each receive. The total is 0 if
// they match.
import type { RankArguments } from "../../common/agents/internal.js";

const SEEDS = [0x9e3779b9, 0x7f4a7c15];

/** One round of MurmurHash3's finaliser, which is a bijection, so two counts of one pair rarely collide. */
function mix(hash: number, value: number): number {
  hash = Math.imul((hash ^= value) ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

const hashOf = (seed: number, sender: number, receiver: number, count: number): number =>
  count === 0 ? 0 : mix(mix(mix(mix(seed, sender), receiver), count / 2 ** 32), count);

/** One engine's share of the total. The data plane adds them up. */
export function balanceOf(allArgs: readonly RankArguments[]): Uint8Array {
  const sums = Int32Array.from(SEEDS, (seed) => {
    let sum = 0;
    for (const { rank, sends, receives } of allArgs) {
      sends.forEach((count, to) => (sum = (sum + hashOf(seed, rank, to, count)) | 0));
      receives.forEach((count, from) => (sum = (sum - hashOf(seed, from, rank, count)) | 0));
    }
    return sum;
  });
  return new Uint8Array(sums.buffer);
}
