// docs/examples/fft.c, which compares its result with a spectrum that is known in closed form.
import { beforeAll, expect, test } from "vitest";
import { useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { OPEN_MPI, launch } from "./launch.js";
import { BUILD_MS, mpiTools, succeeds } from "./support.js";

const lab = useLab({ nodes: 2, netns: true });
const { shimOf, compile, shimmed } = mpiTools(lab, useFolder());
const RIGHT = /^0 values differ from the known spectrum\n[\d.]+ ms per transform\n$/;

let fft: string;
beforeAll(async () => {
  const compiling = compile(OPEN_MPI.mpicc, "fft", ["../../../../docs/examples/fft.c"], "-O2", "-lfftw3", "-lm");
  [fft] = await Promise.all([compiling, shimOf(OPEN_MPI)]);
}, BUILD_MS);

test.each(["pipelined", "polling", "blocking"])("the %s form is right on plain MPI", async (form) => {
  const { stdout } = await succeeds(launch(lab(), OPEN_MPI, ["-n", 2, fft, form, 16, 2, 1]));
  expect(stdout).toMatch(RIGHT);
});

test("the pipelined form is right with every chunk offloaded", async () => {
  const { stdout, stderr } = await succeeds(shimmed(OPEN_MPI, ["-n", 3, fft, "pipelined", 24, 3, 1]));
  expect(stdout).toMatch(RIGHT);
  // 4 chunks of 3 fields, in the first pass and in 1 more.
  expect(stderr).toContain("offramp: offloaded 24,");
});
