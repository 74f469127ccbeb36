// What each collective must do, from the buffer table in docs/clients/api.md. It shares no code with the algorithms.
import { Collective } from "../../../../common/api.js";
import type { Signature, Tuning } from "../../../../common/agents/internal.js";

/** `aliased` shares memory as a call in place does, but does not tell the engine. */
export type Aliasing = "apart" | "in-place" | "aliased";

export interface Case {
  readonly signature: Signature;
  readonly tuning: Tuning;
  readonly stripes?: number;
  /** Indexed by rank, as is `aliasing`. */
  readonly engineIds: readonly number[];
  readonly aliasing: readonly Aliasing[];
  /** When pairwise: the elements from each rank, for each rank. */
  readonly traffic?: readonly (readonly number[])[];
}

/**
 * A range of the output: one rank's input from `index`, or the reduction of the first `reduced` ranks' inputs there.
 */
export type OutputRange = { readonly index: number; readonly count: number } & (
  { readonly rank: number } | { readonly reduced: number }
);

export interface Buffers {
  readonly inputCount: number;
  readonly output: readonly OutputRange[];
  /** Where each starts in their common memory, when they have one. */
  readonly inputStart?: number;
  readonly outputStart?: number;
}

const total = (counts: readonly number[]) => counts.reduce((sum, count) => sum + count, 0);

function running(counts: readonly number[]) {
  let sum = 0;
  return counts.map((count) => (sum += count) - count);
}

/** Every rank's buffers. */
export function model({ signature, engineIds, traffic }: Case): Buffers[] {
  const { collective, count, counts, root } = signature;
  const ranks = [...engineIds.keys()];
  const size = ranks.length;
  const blocks = ranks.map((rank) => counts[rank] ?? count);
  const starts = running(blocks);
  const reduces = (reduced: number): Buffers => ({
    inputCount: count,
    output: reduced > 0 ? [{ reduced, index: 0, count }] : [],
  });

  switch (collective) {
    case Collective.BARRIER:
      return ranks.map(() => ({ inputCount: 0, output: [] }));
    case Collective.ALLREDUCE:
      return ranks.map(() => reduces(size));
    case Collective.REDUCE:
      return ranks.map((rank) => reduces(rank === root ? size : 0));
    case Collective.SCAN:
      return ranks.map((rank) => reduces(rank + 1));
    case Collective.EXSCAN:
      return ranks.map((rank) => reduces(rank));
    case Collective.BROADCAST:
      return ranks.map((rank) => ({
        inputCount: rank === root ? count : 0,
        output: [{ rank: root, index: 0, count }],
      }));
    case Collective.SPLIT:
    case Collective.ALLGATHER: {
      const output = ranks.map((rank) => ({ rank, index: 0, count: blocks[rank]! }));
      return ranks.map((rank) => ({ inputCount: blocks[rank]!, output, inputStart: starts[rank] }));
    }
    case Collective.REDUCE_SCATTER:
      return ranks.map((rank) => ({
        inputCount: total(blocks),
        output: [{ reduced: size, index: starts[rank]!, count: blocks[rank]! }],
        outputStart: starts[rank],
      }));
    case Collective.ALLTOALL:
    case Collective.GATHER:
    case Collective.SCATTER: {
      const sends = traffic ?? ranks.map(() => blocks);
      const indexes = sends.map(running);
      return ranks.map((to) => {
        const output = ranks.map((rank) => ({ rank, index: indexes[rank]![to]!, count: sends[rank]![to]! }));
        return {
          inputCount: total(sends[to]!),
          output,
          inputStart: collective === Collective.GATHER ? total(output.slice(0, to).map((it) => it.count)) : 0,
          outputStart: collective === Collective.SCATTER ? indexes[to]![to] : 0,
        };
      });
    }
    default:
      throw new Error(`no model of collective ${collective}`);
  }
}
