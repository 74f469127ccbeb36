// Explains a mismatched call and names the ranks at fault. Every engine has all ranks' arguments, so all agree.
import { Collective, DataType, ErrorCode, ReduceOp, type Failure } from "../../common/api.js";
import { nameOf } from "../../common/names.js";
import { nameRanks } from "../../common/errors.js";
import type { RankArguments, Signature } from "../../common/agents/internal.js";

const MAX_SHOWN = 4;
const MAX_LOGGED = 16;

const elements = (count: number): string => `${count} ${count === 1 ? "element" : "elements"}`;

/** The fields of a signature. The first one that differs is reported. */
const FIELDS: [string, (signature: Signature) => string][] = [
  ["the collective", ({ collective }) => nameOf(Collective, collective)],
  ["the type", ({ type }) => nameOf(DataType, type)],
  ["the op", ({ op }) => nameOf(ReduceOp, op)],
  ["the root", ({ root }) => `root ${root}`],
  [
    "the count",
    ({ count, counts, pairwise }) =>
      pairwise ? "counts by rank" : counts.length > 0 ? `counts [${counts.join(", ")}]` : elements(count),
  ],
  ["`reproducible`", ({ reproducible }) => String(reproducible)],
  ["the algorithm", ({ algorithm }) => (algorithm ? JSON.stringify(algorithm) : "none")],
];

/** `allArgs` holds every rank's arguments, in rank order. */
export function diagnoseMismatch(sequence: number, allArgs: readonly RankArguments[]): Failure {
  const refusing = allArgs.filter(({ refusal }) => refusal);
  if (refusing[0]) {
    const ranks = refusing.map(({ rank }) => rank);
    const { code, message } = refusing[0].refusal!;
    return { code, message: `call ${sequence} was refused on ${nameRanks(ranks)}: ${message}`, ranks, refused: true };
  }
  const { subject, detail, ranks } = differingField(allArgs) ?? differingPairs(allArgs);
  ranks.sort((a, b) => a - b);
  return { code: ErrorCode.MISMATCH, message: `ranks disagree on ${subject} of call ${sequence}: ${detail}`, ranks };
}

/** Picks the ranks whose calls an agent logs when their group fails: the blamed ranks first, then the lowest. */
export function loggedRanks(ranks: Iterable<number>, { ranks: blamed }: Failure): number[] {
  const first = new Set(blamed);
  return [...ranks].sort((a, b) => Number(first.has(b)) - Number(first.has(a)) || a - b).slice(0, MAX_LOGGED);
}

interface Difference {
  subject: string;
  detail: string;
  ranks: number[];
}

function differingField(allArgs: readonly RankArguments[]): Difference | undefined {
  for (const [subject, describe] of FIELDS) {
    const byValue = new Map<string, number[]>();
    for (const { rank, signature } of allArgs) {
      const value = describe(signature!);
      if (!byValue.get(value)?.push(rank)) byValue.set(value, [rank]);
    }
    if (byValue.size === 1) continue;
    const byCount = [...byValue].sort(([, a], [, b]) => a.length - b.length);
    // Blame the ranks that differ from the most common value. If there is a tie, blame all.
    const blamed = byCount.at(-1)![1].length > byCount.at(-2)![1].length ? byCount.slice(0, -1) : byCount;
    const shown = byCount.length > MAX_SHOWN ? [...byCount.slice(0, MAX_SHOWN - 1), byCount.at(-1)!] : byCount;
    const detail = shown.map(([value, ranks]) => `${nameRanks(ranks)} passed ${clip(value)}`).join("; ");
    return { subject, detail, ranks: blamed.flatMap(([, ranks]) => ranks) };
  }
  return undefined;
}

const clip = (text: string): string => (text.length > 200 ? `${text.slice(0, 200)} ...` : text);

function differingPairs(allArgs: readonly RankArguments[]): Difference {
  const ranks = new Set<number>();
  const pairs: string[] = [];
  for (const { rank: from, sends } of allArgs) {
    for (const { rank: to, receives } of allArgs) {
      const [sent, expected] = [sends[to] ?? 0, receives[from] ?? 0];
      if (sent === expected) continue;
      ranks.add(from).add(to);
      if (pairs.length < MAX_SHOWN)
        pairs.push(`rank ${from} sends ${elements(sent)} to rank ${to}, which expects ${expected}`);
    }
  }
  return { subject: "the counts", detail: pairs.join("; "), ranks: [...ranks] };
}
