// Builds the data plane without Node, under ASan with UBSan and under TSan. The rdma transport is not in these builds.
// The scenarios in driver.cc run real programs on several planes in one process, with aborts at random moments. They
// also mutate the records between planes and the requests of direct ranks, and check that a malformed one ends only its
// connection or its group.
//
// A failure prints its round's seed, and SEED=n starts from that round. Thread timing may still differ. Needs g++ and
// setarch.
import { execFile } from "node:child_process";
import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, test } from "vitest";
import { planeFiles } from "../../../../../core/native/addons.js";
import { packagePath } from "../../../../../common/versions.js";
import { THOROUGH } from "../../../../support/thorough.js";
import { recipes } from "./recipes.js";

/** Rounds in the short form and in the long one. */
type Rounds = Record<string, [number, number]>;

const BUILDS: { name: string; sanitizers: string; scenarios: Rounds }[] = [
  {
    name: "ASan and UBSan",
    sanitizers: "address,undefined,float-cast-overflow",
    scenarios: {
      "every-shape": [6, 36],
      aborts: [25, 1500],
      "tiny-budget": [2, 20],
      copies: [15, 400],
      "bad-records": [1, 5],
      "bad-calls": [1, 5],
      floods: [0, 1],
      "stray-secondary": [1, 1],
      "large-rounds": [1, 1],
      "many-calls": [1, 1],
      "far-offsets": [1, 1],
      "endless-programs": [1, 1],
      "closed-twice": [1, 1],
      "fuzz-links": [50, 4000],
      "fuzz-frames": [50, 600],
      "fuzz-lanes": [75, 3000],
      "fuzz-programs": [100, 3000],
    },
  },
  {
    name: "TSan",
    sanitizers: "thread",
    scenarios: {
      "every-shape": [3, 18],
      aborts: [12, 500],
      "tiny-budget": [1, 10],
      copies: [15, 150],
      "local-fence": [30, 200],
      "fuzz-links": [0, 300],
    },
  },
];

const SEED = Number(process.env.SEED ?? randomInt(2 ** 40));
const TIMEOUT_MS = THOROUGH ? 20 * 60_000 : 5 * 60_000;
const LIMITS = { timeout: TIMEOUT_MS, maxBuffer: 2 ** 26 };

const run = promisify(execFile);
const compile = (...flags: string[]) =>
  run("g++", ["-std=c++17", "-O0", "-g1", "-pthread", "-D_GLIBCXX_ASSERTIONS", "-U_FORTIFY_SOURCE", ...flags], LIMITS);
const folder = mkdtempSync(join(tmpdir(), "offramp-sanitizers-"));
const [scenariosObject, kernelsObject] = [join(folder, "driver.o"), join(folder, "kernels.o")];
const input = recipes();

// Only the plane is instrumented, which halves the time. ../kernels/arm64.test.ts runs the kernels under the
// sanitizers.
beforeAll(async () => {
  await compile("-c", packagePath("core/native/kernels/baseline.cc"), "-o", kernelsObject);
  // The driver looks at the budget, and at the main loop's queues.
  const source = packagePath("test/system/core/native/plane/driver.cc");
  await compile("-c", "-fno-access-control", source, "-o", scenariosObject);
}, TIMEOUT_MS);

afterAll(() => rmSync(folder, { recursive: true }));

describe.each(BUILDS)("under $name", ({ sanitizers, scenarios }) => {
  const driver = join(folder, sanitizers);

  beforeAll(async () => {
    const [main, ...rest] = planeFiles().filter((file) => file.endsWith(".cc"));
    // One unit, since the standard headers are most of the work. It comes first, so its inline functions are those linked.
    const inputs = [...rest.flatMap((file) => ["-include", file]), main, scenariosObject, kernelsObject];
    await compile(`-fsanitize=${sanitizers}`, "-fno-sanitize-recover=all", "-Wl,--wrap=open", ...inputs, "-o", driver);
  }, TIMEOUT_MS);

  const cases = Object.entries(scenarios).map(([scenario, rounds]) => [scenario, rounds[Number(THOROUGH)]] as const);

  test.each(cases.filter(([, rounds]) => rounds > 0))("%s, %i times", { timeout: TIMEOUT_MS }, async (name, rounds) => {
    // The runtimes of g++ 12 cannot start where addresses are as random as newer kernels make them.
    const env = { ...process.env, TSAN_OPTIONS: "halt_on_error=1", UBSAN_OPTIONS: "print_stacktrace=1" };
    const running = run("setarch", ["-R", driver, name, `${SEED}`, `${rounds}`], { ...LIMITS, env });
    running.child.stdin!.on("error", () => {}).end(input);
    await running.catch(({ stdout, message, signal }) => {
      throw new Error(`SEED=${stdout.trim().split("\n").at(-1)} failed${signal ? ` with ${signal}` : ""}. ${message}`);
    });
  });
});
