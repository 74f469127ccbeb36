// The kernels' rates in cache, beside memcpy and plain JavaScript. Usage: node test/bench/kernels.js [KiB]
import { finish, reduce, widen } from "../../dist/core/native/kernels.js";
import { accumulatorBytes, elementBytes } from "../../dist/common/calls/datatypes.js";
import { DataType, ReduceOp } from "../../dist/proto/gen/offramp/v1/common.js";

const kibibytes = Number(process.argv[2] ?? 256);
if (!Number.isInteger(kibibytes) || kibibytes < 1 || kibibytes > 2 ** 16) {
  console.error("usage: node test/bench/kernels.js [KiB in the accumulator, from 1 to 65536]");
  process.exit(2);
}
const bytes = kibibytes * 1024;
// Cut from one buffer, so that their alignment to each other is not left to the allocator.
const memory = new ArrayBuffer(2 * bytes);
const [accumulator, source] = [0, bytes].map((at) => new Uint8Array(memory, at, bytes));
const floats = [0, bytes].map((at) => new Float32Array(memory, at, bytes / 4));

/** Each step's best time. The steps take turns, so that all meet the same noise, which only ever adds time. */
function nanoseconds(steps, durationMs, repeats = Math.ceil(2 ** 22 / bytes)) {
  const best = steps.map(() => Infinity);
  for (const end = performance.now() + durationMs; performance.now() < end;) {
    steps.forEach((step, which) => {
      // Reducing these makes no subnormals, which some processors are slow on.
      accumulator.fill(0);
      source.fill(0x3c);
      const start = performance.now();
      for (let i = 0; i < repeats; i++) step();
      best[which] = Math.min(best[which], ((performance.now() - start) * 1e6) / repeats);
    });
  }
  return best;
}

const rates = (steps, durationMs) => nanoseconds(steps, durationMs).map((time) => bytes / time);
const reducing = (count, type, op) => () => reduce(accumulator, source, count, type, op, false);

function sumInJavaScript(to, from) {
  for (let i = 0; i < to.length; i++) to[i] += from[i];
}

const [memcpy, javascript, sum] = rates(
  [() => accumulator.set(source), () => sumInJavaScript(...floats), reducing(bytes / 4, DataType.F32, ReduceOp.SUM)],
  2000,
);
const [call] = nanoseconds([reducing(8, DataType.F32, ReduceOp.SUM)], 200, 10_000);

console.log(`GB/s of accumulator, ${kibibytes} KiB at a time`);
console.log(`memcpy ${memcpy.toFixed(1)}, JavaScript f32 sum ${javascript.toFixed(1)}, native ${sum.toFixed(1)}`);
console.log(`f32 sum: ${((100 * sum) / memcpy).toFixed(0)}% of memcpy, ${(sum / javascript).toFixed(1)}x JavaScript`);
console.log(`a reduce of 8 elements: ${call.toFixed(0)} ns`);

const table = {};
for (const name of ["I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"]) {
  const type = DataType[name];
  const count = bytes / accumulatorBytes(type, ReduceOp.SUM);
  const steps = {};
  for (const op of ["SUM", "PRODUCT", "MAX", "MAXLOC"]) steps[op.toLowerCase()] = reducing(count, type, ReduceOp[op]);
  if (accumulatorBytes(type, ReduceOp.SUM) > elementBytes(type)) {
    steps.widen = () => widen(accumulator, count, type, ReduceOp.SUM);
    steps.finish = () => finish(accumulator, count, type, ReduceOp.SUM, 3);
  }
  const row = rates(Object.values(steps), 300);
  table[name.toLowerCase()] = Object.fromEntries(Object.keys(steps).map((step, i) => [step, Math.round(row[i])]));
}
console.table(table);
