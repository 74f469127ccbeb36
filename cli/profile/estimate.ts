// Estimates what offloading would gain for one collective on one communicator.
import type { RankRow, Sample } from "./records.js";

/** In nanoseconds, over all ranks. */
export interface Gain {
  atDefaults: number;
  withFloats: number;
}

interface Calls {
  ranks: number;
  calls: number;
  /** The mean time inside MPI, on the rank where that mean is smallest. */
  leastMean: number;
  /** Each sample comes from the rank that spent least time in that call, because the others also waited for it. */
  samples: Sample[];
  isCandidate: boolean;
}

const mean = (values: number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;

/** `Row` is the row of the profile that a rank's row counts towards. */
export class Estimate<Row> {
  private readonly byRow = new Map<Row, Calls>();
  /** The same as `Calls.leastMean`, but over calls of every size. */
  private leastMean = Infinity;

  constructor(private readonly size: number) {}

  /** Takes all of one rank's rows for this collective and communicator. */
  addRank(rows: [Row, RankRow][]): void {
    this.leastMean = Math.min(this.leastMean, mean(rows.map(([, r]) => r.inside)) / mean(rows.map(([, r]) => r.calls)));
    for (const [row, { calls, inside, samples, kind }] of rows) {
      if (samples.length === 0) continue;
      const all = this.byRow.get(row) ?? {
        ranks: 0,
        calls: 0,
        leastMean: Infinity,
        samples,
        isCandidate: kind === "candidate",
      };
      all.ranks++;
      all.calls += calls;
      all.leastMean = Math.min(all.leastMean, inside / calls);
      all.samples = all.samples.map((known, at) => (samples[at] && samples[at][0] < known[0] ? samples[at] : known));
      this.byRow.set(row, all);
    }
  }

  /**
   * A gain is never negative, as the shim keeps a slower call on MPI. Float reductions are not measured, so they can
   * lose.
   */
  *gains(): Generator<[Row, Gain]> {
    for (const [row, { ranks, calls, leastMean, samples, isCandidate }] of this.byRow) {
      // In a gather or an alltoallv, the rank that came last may have another size, and so be in another row.
      const bound = ranks < this.size ? Math.min(leastMean, this.leastMean) : leastMean;
      const inside = Math.min(bound, mean(samples.map((sample) => sample[0])));
      const gain = (exposed: 1 | 2): number => calls * (inside - mean(samples.map((sample) => sample[exposed])));
      const [atDefaults, withFloats] = isCandidate ? [Math.max(0, gain(1)), Math.max(0, gain(2))] : [0, gain(2)];
      yield [row, { atDefaults, withFloats }];
    }
  }
}
