import { Collective, DataType, ErrorCode, PairingState, ReduceOp, Side } from "../api.js";
import { nameOf } from "../names.js";

const ENUMS: Record<string, Record<number, string>> = {
  side: Side,
  state: PairingState,
  collective: Collective,
  type: DataType,
  op: ReduceOp,
};

/** Formats messages of offramp.v1 as JSON, with enums spelt as in the TypeScript client. */
export function toJson(report: object): string {
  const spell = (key: string, value: unknown): unknown => {
    if (typeof value !== "number") return value;
    if (key === "code") return ErrorCode[value];
    if (!Object.hasOwn(ENUMS, key)) return value;
    return value === 0 ? undefined : nameOf(ENUMS[key]!, value);
  };
  return JSON.stringify(report, spell, 2);
}
