// Looks up what datatypes.toml says of a type, and how reduction ops treat it.
import { DATATYPES } from "./gen/tables.js";
import { ReduceOp, type DataType } from "../../proto/gen/offramp/v1/common.js";

const BY_NUMBER = new Map<number, { kind: string; bytes: number }>(
  Object.values(DATATYPES).map((type) => [type.number, type]),
);

/** A call with no type, such as a barrier, counts in bytes. */
export const elementBytes = (type: DataType): number => BY_NUMBER.get(type)?.bytes ?? 1;

export const isFloat = (type: DataType): boolean => BY_NUMBER.get(type)?.kind === "float";

/**
 * The width of an element while it is reduced, and travels as a partial result. Narrow floats are then f32, and
 * integers that are averaged have room for the sum of the largest group.
 */
export function accumulatorBytes(type: DataType, op: ReduceOp): number {
  if (op === ReduceOp.AVERAGE && !isFloat(type)) return Math.max(4, 2 * elementBytes(type));
  return isFloat(type) ? Math.max(4, elementBytes(type)) : elementBytes(type);
}

export const isIntegerOp = (op: ReduceOp): boolean => op >= ReduceOp.BAND && op <= ReduceOp.LXOR;

/** These work on (value, index) pairs, which no chunk or block may split. */
export const isPairOp = (op: ReduceOp): boolean => op === ReduceOp.MINLOC || op === ReduceOp.MAXLOC;
