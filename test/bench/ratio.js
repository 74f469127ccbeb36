// The ratio of two times that were measured in pairs.

/** Student's t for a 95% interval, by degrees of freedom. From 4 on, the series is within 1%. */
const studentT = (degrees) => [NaN, 12.71, 4.3, 3.18][degrees] ?? 1.96 + 2.37 / degrees + 3.3 / degrees ** 2;

export const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * The total of `above` over the total of `below`, with its 95% confidence interval by the delta method. Totals count
 * a rare slow call in full, where a median would hide it. A slow spell that falls on both of a pair cancels out.
 */
export function ratioOfTotals(above, below) {
  const [ratio, pairs] = [sum(above) / sum(below), above.length];
  const variance = sum(above.map((value, pair) => (value - ratio * below[pair]) ** 2)) / (pairs - 1);
  const margin = (studentT(pairs - 1) * Math.sqrt(variance * pairs)) / sum(below);
  return { ratio, margin };
}

export const formatRatio = ({ ratio, margin }) => `${ratio.toFixed(3)} ±${margin.toFixed(3)}`;

/** The most time that a program may take with the shim, over its time without. */
export const LIMIT = 1.03;

/** Which side of LIMIT the whole interval is on. */
export function sideOfLimit({ ratio, margin }) {
  if (ratio + margin <= LIMIT) return "within";
  return ratio - margin > LIMIT ? "over" : "unsure";
}
