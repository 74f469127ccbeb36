import { expect, test } from "vitest";
import {
  REDUCTIONS,
  assertReduced,
  bytesOf,
  decode,
  encode,
  randomInputs,
  serialReduce,
} from "../../../support/oracle.js";

test.each([
  [
    "f16",
    [1, -2, 65504, 2 ** -14, 2 ** -24, -0, Infinity, NaN],
    [0x3c00, 0xc000, 0x7bff, 0x400, 1, 0x8000, 0x7c00, 0x7e00],
  ],
  ["bf16", [1, -2, 3.140625, 2 ** -126, 2 ** -133, -Infinity, NaN], [0x3f80, 0xc000, 0x4049, 0x80, 1, 0xff80, 0x7fc0]],
] as const)("%s has its standard encoding", (type, values, bits) => {
  expect([...encode(type, values)]).toEqual(bits);
  expect(decode(type, Uint16Array.from(bits))).toEqual(values);
});

test.each(REDUCTIONS)("$type $op: another order passes, and a wrong element or length does not", (reduction) => {
  const inputs = randomInputs({ ...reduction, ranks: 5, count: 200 });
  const result = serialReduce(inputs.toReversed(), reduction);
  assertReduced(result, inputs, reduction);
  expect(() => assertReduced(result.subarray(2), inputs, reduction)).toThrow(/got \d+ bytes/);
  expect(() => assertReduced(serialReduce(inputs.slice(1), reduction), inputs, reduction)).toThrow(/element \d+ is/);
  bytesOf(result)[result.byteLength - 1] ^= 0x10;
  expect(() => assertReduced(result, inputs, reduction)).toThrow(/element 199 is/);
});

test("reproducible admits no other order", () => {
  const reduction = { type: "f32", op: "sum", reproducible: true } as const;
  const inputs = randomInputs({ ...reduction, ranks: 5, count: 200 });
  expect(() => assertReduced(serialReduce(inputs.toReversed(), reduction), inputs, reduction)).toThrow(/element/);
});
