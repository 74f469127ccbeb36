// Hosts and cards must agree to the bit. Needs an x86-64 machine with AVX2, g++, aarch64-linux-gnu-g++ and qemu-user.
import { execFile, execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { CXXFLAGS } from "../../../../../core/native/addons.js";
import { DataType, ReduceOp } from "../../../../../proto/gen/offramp/v1/common.js";
import { edgeInputs, everyHalf, roundingEdges } from "../../../../support/edge-values.js";
import {
  ARRAYS,
  REDUCTIONS,
  accumulatorWidth,
  assertReduced,
  bytesOf,
  encode,
  randomInputs,
} from "../../../../support/oracle.js";

const SOURCES = [
  "arm64-driver.cc",
  "../../../../../core/native/kernels/baseline.cc",
  "../../../../../core/native/kernels/avx2.cc",
].map((path) => fileURLToPath(new URL(path, import.meta.url)));
const LIMITS = { timeout: 100_000, maxBuffer: 2 ** 28 };
const folder = mkdtempSync(join(tmpdir(), "offramp-arm64-"));
const [x86, sanitized, arm64] = ["x86", "sanitized", "arm64"].map((name) => join(folder, name));

const jobs = [
  ...REDUCTIONS.flatMap((reduction) => {
    const { type, op } = reduction;
    const [a, b] = edgeInputs(type, op);
    const noise = randomInputs({ type: "u64", op: "bxor", ranks: 3, count: 250 });
    const cases = [
      [a],
      [a, b],
      noise.map(({ buffer }) => new ARRAYS[type](buffer as ArrayBuffer)),
      ...[0, 2, 6, 18, 34, 134].map((count) => randomInputs({ ...reduction, ranks: 5, count })),
    ];
    if (op === "average") cases.push(randomInputs({ ...reduction, ranks: 300, count: 37 }));
    if (type === "f16" || type === "bf16")
      cases.push([everyHalf()], [everyHalf().map((bits) => bits * 40503), everyHalf()]);
    return cases.map((inputs) => ({ type, op, inputs, partial: false }));
  }),
  ...(["f16", "bf16"] as const).map((type) => ({ type, op: "sum" as const, inputs: [roundingEdges()], partial: true })),
];

const input = Buffer.concat(
  jobs.flatMap(({ type, op, inputs, partial }) => {
    const header = [
      DataType[type.toUpperCase()],
      ReduceOp[op.toUpperCase()],
      +partial,
      inputs.length,
      inputs[0].length,
    ];
    return [Uint32Array.from(header), ...inputs].map(bytesOf);
  }),
);

function run(program: string, ...args: string[]) {
  const output = execFileSync(program, args, { input, ...LIMITS });
  let at = 0;
  const take = (bytes: number) => output.subarray(at, (at += bytes));
  const answers = jobs.map(({ type, op, inputs }) => {
    const bytes = inputs[0].length * ARRAYS[type].BYTES_PER_ELEMENT;
    return { accumulator: take(inputs[0].length * accumulatorWidth({ type, op })), result: take(bytes) };
  });
  expect(output.length).toBe(at);
  return answers;
}

let avx2: ReturnType<typeof run>;

beforeAll(async () => {
  const compile = (compiler: string, output: string, ...flags: string[]) =>
    promisify(execFile)(compiler, [...CXXFLAGS, "-Werror", ...flags, ...SOURCES, "-o", output], LIMITS);
  await Promise.all([
    compile(process.env.CXX || "c++", x86),
    compile("g++", sanitized, "-O0", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
    compile("aarch64-linux-gnu-g++", arm64, "-march=armv8-a", "-static"),
  ]);
  avx2 = run(x86, "avx2");
});

afterAll(() => rmSync(folder, { recursive: true }));

test("AVX2 matches the serial reduction", () => {
  jobs.forEach(({ type, op, inputs, partial }, i) => {
    const result = new ARRAYS[type](Uint8Array.from(avx2[i].result).buffer);
    assertReduced(result, partial ? [encode(type, [...inputs[0]])] : inputs, { type, op, reproducible: true });
  });
});

test.each([
  ["x86-64 without AVX2", () => run(x86, "baseline")],
  ["a sanitized baseline build", () => run(sanitized, "baseline")],
  ["a sanitized AVX2 build", () => run(sanitized, "avx2")],
  ["NEON on a Cortex-A72", () => run("qemu-aarch64", "-cpu", "cortex-a72", arm64, "neon")],
])("%s gives the same bits as AVX2, in accumulators and results", (_, runBuild) => {
  const answers = runBuild();
  const differing = jobs.filter(
    (_, i) => !answers[i].accumulator.equals(avx2[i].accumulator) || !answers[i].result.equals(avx2[i].result),
  );
  expect(differing.map(({ type, op, inputs }) => `${type} ${op}, ${inputs.length} x ${inputs[0].length}`)).toEqual([]);
});
