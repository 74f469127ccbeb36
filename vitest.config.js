import { defineConfig } from "vitest/config";

// Most tests start real agents. Only two files run at once, so that heartbeats are not starved on a small machine.
const shared = { testTimeout: 120_000, hookTimeout: 120_000, expect: { poll: { timeout: 30_000 } }, maxWorkers: 2 };

export default defineConfig({
  test: {
    projects: [
      { test: { ...shared, name: "unit", include: ["test/**/*.test.ts"], exclude: ["test/{system,long,corpus}/**"] } },
      { test: { ...shared, name: "system", include: ["test/system/**/*.test.ts"] } },
      { test: { ...shared, name: "long", include: ["test/long/**/*.test.ts"] } },
      { test: { ...shared, name: "corpus", include: ["test/corpus/**/*.test.ts"] } },
    ],
  },
});
