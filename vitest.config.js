import { defineConfig } from "vitest/config";
import { SlowestFirst } from "./test/support/sequencer.js";

// Each of the tests' many Node processes would spend 0.1 s on parsing these. Only npm needs them.
const { NODE_EXTRA_CA_CERTS } = process.env;
if (NODE_EXTRA_CA_CERTS) process.env.NPM_EXTRA_CA_CERTS = NODE_EXTRA_CA_CERTS;
delete process.env.NODE_EXTRA_CA_CERTS;

// For every lab, as tests that freeze an agent must outwait it. Under load, a shorter limit loses healthy agents.
process.env.OFFRAMP_LAB_SILENCE_SECONDS = "6";

// Many tests wait for agents' timers. Four files keep two cores busy, and more could starve the heartbeats.
const shared = {
  testTimeout: 120_000,
  hookTimeout: 120_000,
  expect: { poll: { timeout: 30_000 } },
  maxWorkers: 4,
  sequence: { groupOrder: 2 },
};
const VM = "test/system/core/native/rdma/rdma.test.ts";
const BUILDS = ["test/system/core/native/plane/sanitizers.test.ts", "test/system/packaging/package.test.ts"];

export default defineConfig({
  test: {
    sequence: { sequencer: SlowestFirst },
    globalSetup: "test/support/release.ts",
    projects: [
      { test: { ...shared, name: "unit", include: ["test/unit/**/*.test.ts"] } },
      { test: { ...shared, name: "system", include: ["test/system/**/*.test.ts"], exclude: [VM, ...BUILDS] } },
      // These mostly compile, and start no agent, so CI runs them beside the emulated machine.
      { test: { ...shared, name: "builds", include: BUILDS, maxWorkers: 1, sequence: { groupOrder: 3 } } },
      // Beside busy labs, the agents of an emulated machine would miss their heartbeats. So it runs first, alone.
      { test: { ...shared, name: "vm", include: [VM], sequence: { groupOrder: 1 } } },
      { test: { ...shared, name: "long", include: ["test/long/**/*.test.ts"] } },
      { test: { ...shared, name: "corpus", include: ["test/corpus/**/*.test.ts"] } },
    ],
  },
});
