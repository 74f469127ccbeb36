// What the contract says of element types and reduction ops.
import { Collective, DataType, ReduceOp } from "../../proto/gen/offramp/v1/common.js";

const ELEMENT_BYTES: Record<DataType, number> = {
  [DataType.UNSPECIFIED]: 1,
  [DataType.I8]: 1,
  [DataType.U8]: 1,
  [DataType.I16]: 2,
  [DataType.U16]: 2,
  [DataType.F16]: 2,
  [DataType.BF16]: 2,
  [DataType.I32]: 4,
  [DataType.U32]: 4,
  [DataType.F32]: 4,
  [DataType.I64]: 8,
  [DataType.U64]: 8,
  [DataType.F64]: 8,
};

export const elementBytes = (type: DataType): number => ELEMENT_BYTES[type];

export const isHalf = (type: DataType): boolean => type === DataType.F16 || type === DataType.BF16;

export const isFloat = (type: DataType): boolean => isHalf(type) || type === DataType.F32 || type === DataType.F64;

/**
 * The width of an element while it is reduced, and travels as a partial result. Half-width floats are then f32, and
 * integers that are averaged have room for the sum of the largest group.
 */
export function accumulatorBytes(type: DataType, op: ReduceOp): number {
  if (op === ReduceOp.AVERAGE && !isFloat(type)) return Math.max(4, 2 * elementBytes(type));
  return isHalf(type) ? 4 : elementBytes(type);
}

export const isIntegerOp = (op: ReduceOp): boolean => op >= ReduceOp.BAND && op <= ReduceOp.LXOR;

/** These work on (value, index) pairs, which no chunk or block may split. */
export const isPairOp = (op: ReduceOp): boolean => op === ReduceOp.MINLOC || op === ReduceOp.MAXLOC;

const REDUCTIONS = new Set([
  Collective.ALLREDUCE,
  Collective.REDUCE,
  Collective.REDUCE_SCATTER,
  Collective.SCAN,
  Collective.EXSCAN,
]);

export const isReduction = (collective: Collective): boolean => REDUCTIONS.has(collective);

export const isPointToPoint = (collective: Collective): boolean =>
  collective === Collective.SEND || collective === Collective.RECEIVE;

/** An enum's value as users spell it: "f32", "sum", "reduce-scatter". */
export function nameOf(names: Record<number, string>, value: number): string {
  return names[value]?.toLowerCase().replaceAll("_", "-") ?? `unknown (${value})`;
}
