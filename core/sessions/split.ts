// A split opens as a small allgather of every rank's color and key, so that it is matched and refused like any call.
import { Collective, DataType, ReduceOp } from "../../proto/api.js";
import { fromFailure } from "../../proto/errors.js";
import { Signature, type Submit } from "../../proto/internal.js";
import type { Membership } from "../groups/membership.js";

const NO_COLOR = -1;
const ENTRY_BYTES = 8;

export const SPLIT_SUMMARY = {
  collective: Collective.SPLIT,
  type: DataType.UNSPECIFIED,
  op: ReduceOp.UNSPECIFIED,
  bytes: 0,
};

/** Resolves with the ranks of this one's color, in their new order. */
export function gatherColor(
  membership: Membership,
  color: number | undefined,
  key: number,
  timeoutMs: number,
): Promise<number[]> {
  const { rank, size, nextSequence: sequence } = membership;
  const signature = Signature.create({ collective: Collective.SPLIT, type: DataType.I32, count: 2 });
  const call: Submit = {
    ticket: 0,
    sequence,
    claim: { rank, signature, sends: [], receives: [] },
    input: { $case: "inputData", inputData: new Uint8Array(Int32Array.of(color ?? NO_COLOR, key).buffer) },
    output: { $case: "outputLength", outputLength: size * ENTRY_BYTES },
    inPlace: false,
    timeoutMs,
    tag: 0,
  };
  return new Promise((resolve, reject) => {
    membership.submit(call, { ...SPLIT_SUMMARY, sequence }, ({ error, output }) => {
      if (error) return reject(fromFailure(error));
      const entries = new Int32Array(Uint8Array.from(output).buffer);
      const alike = Array.from({ length: size }, (_, other) => other).filter((other) => entries[2 * other] === color);
      resolve(alike.sort((a, b) => entries[2 * a + 1]! - entries[2 * b + 1]!));
    });
  });
}
