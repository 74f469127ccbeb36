// A run's samples: one for each round, contender, collective, number of nodes and size.
import { median as middleOf } from "../median.js";

export const distinct = (samples, key) => [...new Set(samples.map((sample) => sample[key]))];

export const where = (samples, wanted) =>
  samples.filter((sample) => Object.entries(wanted).every(([key, value]) => sample[key] === value));

/** Undefined if they lack that figure. */
export function spread(samples, figure) {
  const values = samples.flatMap((sample) => sample[figure] ?? []);
  if (values.length === 0) return undefined;
  return { median: middleOf(values), min: Math.min(...values), max: Math.max(...values) };
}

export const median = (samples, figure) => spread(samples, figure)?.median;

/** Of one collective, number of nodes and size: the samples of the peer whose better call takes the least time. */
export function fastestPeer(samples) {
  const peers = where(samples, { role: "peer" });
  const each = distinct(peers, "name").map((name) => where(peers, { name }));
  return each.sort((a, b) => median(a, "seconds") - median(b, "seconds"))[0];
}
