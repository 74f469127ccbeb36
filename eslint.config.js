import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

// Each folder of core/ imports only from the layers after its own.
const layers = [
  ["api"],
  ["sessions", "jobs"],
  ["groups"],
  ["engine"],
  ["links"],
  ["plane"],
  ["schedules"],
  ["memory"],
  ["platform"],
  ["native"],
];
const outsideCore = ["agent-dpu", "agent-host", "cli", "clients"];

function forbid(files, folders) {
  const pattern = {
    regex: `^(\\.\\./)+(core/)?(${folders.join("|")})/`,
    message: "This import runs against the layers; see docs/contributors/architecture.md.",
  };
  return { files: [files], rules: { "no-restricted-imports": ["error", { patterns: [pattern] }] } };
}

const layering = [
  ...layers.flatMap((layer, depth) =>
    layer.map((folder) => {
      const barred = layers.slice(0, depth + 1).flat();
      return forbid(`core/${folder}/**`, [...outsideCore, ...barred.filter((other) => other !== folder)]);
    }),
  ),
  forbid("agent-dpu/**", ["agent-host", "cli", "clients"]),
  forbid("agent-host/**", ["agent-dpu", "cli", "clients"]),
  forbid("clients/**", ["agent-dpu", "agent-host", "cli", ...layers.flat().filter((folder) => folder !== "native")]),
  forbid("common/**", [...outsideCore, ...layers.flat()]),
];

export default defineConfig(
  globalIgnores(["dist", "**/gen", ".tools"]),
  js.configs.recommended,
  ts.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ["{agent-dpu,agent-host,cli,clients,common,core,packaging}/**/*.ts"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/explicit-module-boundary-types": "error" },
  },
  { files: ["test/**"], rules: { "@typescript-eslint/no-explicit-any": "off" } },
  layering,
);
