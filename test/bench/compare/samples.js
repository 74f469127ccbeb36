// A run's samples: one for each round, contender, collective, number of nodes and size.

export const distinct = (samples, key) => [...new Set(samples.map((sample) => sample[key]))];

export const where = (samples, wanted) =>
  samples.filter((sample) => Object.entries(wanted).every(([key, value]) => sample[key] === value));

/** Undefined if they lack that figure. */
export function spread(samples, figure) {
  const sorted = samples.flatMap((sample) => sample[figure] ?? []).sort((a, b) => a - b);
  if (sorted.length === 0) return undefined;
  return {
    median: (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2,
    min: sorted[0],
    max: sorted.at(-1),
  };
}

export const median = (samples, figure) => spread(samples, figure)?.median;

/** Of one collective, number of nodes and size: the samples of the peer whose better call takes the least time. */
export function fastestPeer(samples) {
  const peers = where(samples, { role: "peer" });
  const each = distinct(peers, "name").map((name) => where(peers, { name }));
  return each.sort((a, b) => median(a, "seconds") - median(b, "seconds"))[0];
}
