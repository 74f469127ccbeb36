// Compares the DPUs' figures with the hosts'. A gain or loss is reported only if every round shows it.
import type { SelftestSample } from "../../common/agents/internal.js";

/** A smaller ratio counts as no clear change. */
const MARGIN = 1.1;
const MIN_ROUNDS = 3;

/** The medians over all rounds. */
export interface Medians {
  readonly dpu: number;
  readonly host: number;
}

export interface Comparison extends Medians {
  /** dpu / host. Null if the hosts' figure is 0. */
  readonly ratio: number | null;
}

export interface Cost extends Comparison {
  /** Whether the DPUs took less or more than the hosts in every round. */
  readonly verdict: "less" | "more" | "unclear";
}

export interface Figures {
  readonly memory: string;
  readonly bytes: number;
  readonly rounds: number;
  readonly seconds: Cost;
  readonly hostCpuSeconds: Cost;
  readonly algbwBytesPerSecond: Comparison;
  readonly busbwBytesPerSecond: Comparison;
  /** Overlap is not compared, because a slower call overlaps more. */
  readonly overlapPercent: Medians;
}

type Measure = Exclude<keyof Figures, "memory" | "bytes" | "rounds">;
type Round = readonly [dpu: SelftestSample, host: SelftestSample];

/** `mean` is taken of the middle two. */
function medians(rounds: readonly Round[], measure: Measure, mean: (a: number, b: number) => number): Medians {
  const middle = (rounds.length - 1) / 2;
  const of = (side: 0 | 1): number => {
    const sorted = rounds.map((round) => round[side][measure]).sort((a, b) => a - b);
    return mean(sorted[Math.floor(middle)]!, sorted[Math.ceil(middle)]!);
  };
  return { dpu: of(0), host: of(1) };
}

function compare(rounds: readonly Round[], measure: Measure): Comparison {
  // Geometric, so that the median rate is that of the median time.
  const { dpu, host } = medians(rounds, measure, (a, b) => Math.sqrt(a * b));
  return { dpu, host, ratio: host > 0 ? dpu / host : null };
}

function judge(rounds: readonly Round[], measure: Measure): Cost {
  const always = (holds: (dpu: number, host: number) => boolean): boolean =>
    rounds.length >= MIN_ROUNDS && rounds.every(([dpu, host]) => holds(dpu[measure], host[measure]));
  const less = always((dpu, host) => dpu * MARGIN < host);
  const more = always((dpu, host) => dpu > host * MARGIN);
  return { ...compare(rounds, measure), verdict: less ? "less" : more ? "more" : "unclear" };
}

/** One for each call that was timed in both placements. */
export function figuresOf(samples: readonly SelftestSample[]): Figures[] {
  const keyOf = ({ call }: SelftestSample): string => `${call!.memory} ${call!.bytes}`;
  return [...new Set(samples.map(keyOf))].flatMap((key) => {
    const on = (placement: string): SelftestSample[] =>
      samples.filter((sample) => keyOf(sample) === key && sample.call!.placement === placement);
    const hosts = on("host");
    const rounds = on("dpu").flatMap((dpu, round): Round[] => (hosts[round] ? [[dpu, hosts[round]]] : []));
    if (rounds.length === 0) return [];
    const { memory, bytes } = hosts[0]!.call!;
    return {
      memory,
      bytes,
      rounds: rounds.length,
      seconds: judge(rounds, "seconds"),
      hostCpuSeconds: judge(rounds, "hostCpuSeconds"),
      algbwBytesPerSecond: compare(rounds, "algbwBytesPerSecond"),
      busbwBytesPerSecond: compare(rounds, "busbwBytesPerSecond"),
      overlapPercent: medians(rounds, "overlapPercent", (a, b) => (a + b) / 2),
    };
  });
}

export function verdictOf({ rounds, seconds, hostCpuSeconds }: Figures): string {
  if (rounds < MIN_ROUNDS) return "too few rounds to tell; give it more --seconds";
  const time = { less: "are faster", more: "are slower", unclear: "show no clear change in time" };
  const cpu = { less: "save host CPU", more: "cost more host CPU", unclear: "show no clear change in host CPU" };
  return `against the baseline, the DPUs ${time[seconds.verdict]}, and ${cpu[hostCpuSeconds.verdict]}`;
}
