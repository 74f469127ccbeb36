// Outside MPI programs give the same bits with the shim as without.
import { beforeAll, describe, expect, test } from "vitest";
import { APPLICATIONS, installApplications, prepareApplication } from "../../../bench/applications/index.js";
import { preloadShim, reportIn } from "../../../bench/mpi-lab.js";
import { useLab } from "../../../support/cluster.js";
import { BUILD_MS } from "../../../system/clients/mpi/support.js";

const NAMES = Object.keys(APPLICATIONS);
/** FFTW moves its data by MPI_Sendrecv, and its collectives are a few bytes each. */
const WITHOUT_LARGE_COLLECTIVES = ["fftw"];
const lab = useLab({ nodes: 2 });

let preload: string;
beforeAll(async () => {
  await installApplications(NAMES);
  preload = await preloadShim();
}, 3 * BUILD_MS);

describe.each(NAMES)("%s", (name) => {
  let runOnce: any, plain: any;
  beforeAll(async () => {
    runOnce = await prepareApplication(lab(), name);
    plain = await runOnce();
  });

  /** Returns the number of calls that were offloaded. */
  async function compare(...settings: string[]) {
    const { result, printed } = await runOnce({ variables: [preload, "OFFRAMP_MPI_REPORT=1", ...settings] });
    expect(result).toBe(plain.result);
    const report = reportIn(printed);
    expect(report).toMatch(/offloaded \d+/);
    return Number(/offloaded (\d+)/.exec(report)![1]);
  }

  test("at default settings", async () => {
    await compare();
  });

  test("with offloading forced", async () => {
    const offloaded = await compare("OFFRAMP_MPI_BLOCKING=1", "OFFRAMP_MPI_MIN_BYTES=1K");
    if (!WITHOUT_LARGE_COLLECTIVES.includes(name)) expect(offloaded).toBeGreaterThan(0);
  });
});
