// The shim's choice between MPI and the DPUs, on modelled programs. The oracle is the same program forced each way.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { packagePath } from "../../../../common/versions.js";
import { useFolder } from "../../../support/cli.js";
import { THOROUGH } from "../../../support/thorough.js";

const program = join(useFolder(), "simulate");
const RUNS = { seed: 15, numRuns: THOROUGH ? 300 : 40 };

beforeAll(() => {
  const sources = [packagePath("test/unit/clients/mpi/simulate.cc"), packagePath("clients/mpi/choice/meter.cc")];
  execFileSync(process.env.CXX ?? "c++", [
    "-std=c++17",
    "-O1",
    `-I${packagePath("clients/mpi")}`,
    ...sources,
    "-o",
    program,
  ]);
});

const within = (min: number, max: number) => fc.integer({ min: min * 100, max: max * 100 }).map((value) => value / 100);
const programs = fc.record({
  seed: fc.nat(),
  bytes: fc.integer({ min: 18, max: 26 }).map((power) => 2 ** power),
  depth: fc.constantFrom(1, 1, 2, 8),
  noise: within(0, 0.2),
});

/** Each phase is a number of calls, and the nanoseconds for a byte in MPI, on the DPUs and in computing. */
function simulate({ seed, bytes, depth, noise }: any, ...phases: number[][]) {
  const times = phases.flatMap(([calls, ...rates]) => [calls, ...rates.map((rate) => (rate * bytes) / 1000)]);
  const printed = execFileSync(program, [seed, bytes, depth, noise, ...times].map(String), { encoding: "utf8" });
  const [chosen, mpi, dpu] = printed.split(" ").map(Number);
  return { chosen, mpi, dpu };
}

test("a program that waits at once, and that the DPUs would slow, loses under 3% however short it is", () => {
  const lengths = fc.integer({ min: 2, max: 13 }).map((power) => 2 ** power);
  const property = fc.property(programs, lengths, within(0.05, 1), within(1, 1.5), (shape, calls, mpi, dpu) => {
    const times = simulate(shape, [calls, mpi, dpu, 0]);
    expect(times.chosen / times.mpi).toBeLessThan(1.03);
  });
  fc.assert(property, RUNS);
});

test("a long program loses under 3% on DPUs that are far slower than expected", () => {
  const property = fc.property(programs, within(0.1, 3), within(0, 2), (shape, mpi, compute) => {
    const times = simulate(shape, [20_000, mpi, 3 * (mpi + compute), compute]);
    expect(times.chosen / times.mpi).toBeLessThan(1.03);
  });
  fc.assert(property, RUNS);
});

test("a program that overlaps gets most of the gain", () => {
  const property = fc.property(programs, within(0.8, 2), within(1.5, 3), (shape, mpi, compute) => {
    const times = simulate(shape, [2000, mpi, 1, compute]);
    expect((times.mpi - times.chosen) / (times.mpi - times.dpu)).toBeGreaterThan(0.8);
  });
  fc.assert(property, RUNS);
});

test("the choice follows a program that starts or stops overlapping", () => {
  const [waiting, overlapping] = [0, 2].map((compute) => [4000, 1, 1.5, compute]);
  const property = fc.property(programs, fc.boolean(), (shape, starts) => {
    const { chosen } = starts ? simulate(shape, waiting, overlapping) : simulate(shape, overlapping, waiting);
    const best = simulate(shape, waiting).mpi + simulate(shape, overlapping).dpu;
    expect(chosen / best).toBeLessThan(1.1);
  });
  fc.assert(property, RUNS);
});
