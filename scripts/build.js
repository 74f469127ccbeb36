// Readies a checkout: dependencies, code generated from proto/, JavaScript and the native addons.
// A step whose inputs have not changed is skipped, so `npm start` and `npm test` can always run this first.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
process.env.PATH = resolve("node_modules/.bin") + delimiter + process.env.PATH;

function run(program, ...args) {
  try {
    // Progress goes to stderr: stdout belongs to whatever the caller runs next.
    execFileSync(program, args, { stdio: ["ignore", 2, 2], timeout: 600_000 });
  } catch (error) {
    console.error(`build: ${program} failed (${error.code ?? `status ${error.status}`})`);
    process.exit(1);
  }
}

function whenChanged(stamp, inputs, step) {
  const digest = inputs.reduce((hash, file) => hash.update(readFileSync(file)), createHash("sha256")).digest("hex");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === digest) return;
  step();
  writeFileSync(stamp, digest);
}

// As `prepare`, this runs inside an install, which has already fetched the dependencies.
if (process.env.npm_lifecycle_event !== "prepare") {
  whenChanged("node_modules/.installed", ["package-lock.json"], () =>
    run("npm", "install", "--no-save", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"),
  );
}

const protos = readdirSync("proto/offramp", { recursive: true })
  .filter((file) => file.endsWith(".proto"))
  .map((file) => `proto/offramp/${file}`);
whenChanged("proto/gen/.generated", ["buf.gen.yaml", ...protos], () => run("buf", "generate"));

// Reflection serves the compiler's own descriptors of the public API.
mkdirSync("dist/proto", { recursive: true });
whenChanged("dist/proto/.described", ["package-lock.json", ...protos], () => {
  const describe = (output, ...input) => run("buf", "build", ...input, "--as-file-descriptor-set", "-o", output);
  describe("dist/proto/offramp.binpb", "--path", "proto/offramp/v1");
  describe("dist/proto/health.binpb", "node_modules/grpc-health-check/proto");
});

run("tsc");
chmodSync("dist/cli/main.js", 0o755);

const compiled = readdirSync("dist", { recursive: true })
  .filter((file) => file.endsWith(".js"))
  .map((file) => `dist/${file}`);
whenChanged(
  "dist/bundles/.bundled",
  ["package-lock.json", "scripts/bundle.js", "scripts/bundler.js", ...compiled],
  () => run(process.execPath, "scripts/bundle.js"),
);

const { prebuildAddons } = await import("../dist/core/native/addons.js");
await prebuildAddons();
