// A split starts with a small allgather of every rank's color and key, so it is matched and refused like any other
// call.
import { Collective, DataType, ReduceOp } from "../../common/api.js";
import { fromFailure } from "../../common/errors.js";
import { Signature, type Submit, type Table } from "../../common/agents/internal.js";
import type { Membership } from "../groups/membership.js";
import { derivationOf, type Derivation } from "../groups/subgroups.js";

const NO_COLOR = -1;
const ENTRY_BYTES = 8;

export const SPLIT_SUMMARY = {
  collective: Collective.SPLIT,
  type: DataType.UNSPECIFIED,
  op: ReduceOp.UNSPECIFIED,
  bytes: 0,
};

/** All of an agent's ranks get the same entries, so the first rank computes the subgroups and the others reuse them. */
const lastSplits = new WeakMap<Table, { sequence: number; subgroups: Map<number, () => Derivation> }>();

function subgroupsOf(table: Table, sequence: number, output: Uint8Array): Map<number, () => Derivation> {
  const last = lastSplits.get(table);
  if (last?.sequence === sequence) return last.subgroups;
  const entries = new Int32Array(new Uint8Array(output).buffer);
  const colors = new Map<number, number[]>();
  for (let rank = 0; 2 * rank < entries.length; rank++) {
    if (!colors.get(entries[2 * rank]!)?.push(rank)) colors.set(entries[2 * rank]!, [rank]);
  }
  const subgroups = new Map<number, () => Derivation>();
  for (const [color, ranks] of colors) {
    let known: Derivation | undefined;
    const byKey = (): number[] => ranks.sort((a, b) => entries[2 * a + 1]! - entries[2 * b + 1]!);
    subgroups.set(color, () => (known ??= derivationOf(table, `split ${sequence}.${color}`, byKey(), sequence)));
  }
  lastSplits.set(table, { sequence, subgroups });
  return subgroups;
}

/** Resolves with the subgroup of this rank's color, if it has one. */
export function gatherColor(
  membership: Membership,
  color: number | undefined,
  key: number,
  timeoutMs: number,
): Promise<Derivation | undefined> {
  const { rank, size, nextSequence: sequence } = membership;
  const signature = Signature.create({ collective: Collective.SPLIT, type: DataType.I32, count: 2 });
  const call: Submit = {
    ticket: 0,
    sequence,
    args: { rank, signature, sends: [], receives: [] },
    input: { $case: "inputData", inputData: new Uint8Array(Int32Array.of(color ?? NO_COLOR, key).buffer) },
    output: { $case: "outputLength", outputLength: size * ENTRY_BYTES },
    inPlace: false,
    timeoutMs,
    tag: 0,
  };
  return new Promise((resolve, reject) => {
    membership.submit(call, { ...SPLIT_SUMMARY, sequence }, ({ error, output }) => {
      if (error) return reject(fromFailure(error));
      resolve(color === undefined ? undefined : subgroupsOf(membership.table, sequence, output).get(color)!());
    });
  });
}
