// The kernels' rates in cache, beside memcpy and plain JavaScript. Usage: node test/bench/kernels.js [KiB]
import { finish, fold, widen } from "../../dist/core/native/kernels.js";
import { elementBytes, isHalf } from "../../dist/proto/elements.js";
import { DataType, ReduceOp } from "../../dist/proto/gen/offramp/v1/common.js";

const kibibytes = Number(process.argv[2] ?? 256);
if (!Number.isInteger(kibibytes) || kibibytes < 1 || kibibytes > 2 ** 16) {
  console.error("usage: node test/bench/kernels.js [KiB in the accumulator, from 1 to 65536]");
  process.exit(2);
}
const bytes = kibibytes * 1024;
const [accumulator, source] = [new Uint8Array(bytes), new Uint8Array(bytes)];

/** The best of many short rounds, as other work on the machine only ever adds time. */
function nanoseconds(step, repeats = Math.ceil(2 ** 23 / bytes)) {
  let best = Infinity;
  for (const end = performance.now() + 100; performance.now() < end;) {
    // Folding these makes no subnormals, which some processors are slow on.
    accumulator.fill(0);
    source.fill(0x3c);
    const start = performance.now();
    for (let i = 0; i < repeats; i++) step();
    best = Math.min(best, ((performance.now() - start) * 1e6) / repeats);
  }
  return best;
}

const countOf = (type) => bytes / (isHalf(type) ? 4 : elementBytes(type));
const rate = (step) => bytes / nanoseconds(step);

function foldRate(type, op) {
  const count = countOf(type);
  return rate(() => fold(accumulator, source, count, type, op, false));
}

function sumInJavaScript(to, from) {
  for (let i = 0; i < to.length; i++) to[i] += from[i];
}

const floats = [new Float32Array(accumulator.buffer), new Float32Array(source.buffer)];
const memcpy = rate(() => accumulator.set(source));
const javascript = rate(() => sumInJavaScript(...floats));
const sum = foldRate(DataType.F32, ReduceOp.SUM);
const call = nanoseconds(() => fold(accumulator, source, 8, DataType.F32, ReduceOp.SUM, false), 10_000);

console.log(`GB/s of accumulator, ${kibibytes} KiB at a time`);
console.log(
  `memcpy ${memcpy.toFixed(1)}, JavaScript f32 sum ${javascript.toFixed(1)}, native f32 sum ${sum.toFixed(1)}`,
);
console.log(`f32 sum: ${((100 * sum) / memcpy).toFixed(0)}% of memcpy, ${(sum / javascript).toFixed(1)}x JavaScript`);
console.log(`a fold of 8 elements: ${call.toFixed(0)} ns`);

const table = {};
for (const name of ["I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"]) {
  const type = DataType[name];
  const count = countOf(type);
  const rates = {};
  for (const op of ["SUM", "PRODUCT", "MAX", "MAXLOC"]) rates[op.toLowerCase()] = foldRate(type, ReduceOp[op]);
  if (isHalf(type)) {
    rates.widen = rate(() => widen(accumulator, count, type));
    rates.finish = rate(() => finish(accumulator, count, type, ReduceOp.SUM, 3));
  }
  table[name.toLowerCase()] = Object.fromEntries(Object.entries(rates).map(([op, value]) => [op, Math.round(value)]));
}
console.table(table);
