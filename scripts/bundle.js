// Joins the command, and what a worker thread runs, into one file each, with V8's bytecode beside it.
// core/platform/bundle.ts loads them.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { setFlagsFromString } from "node:v8";
import { rolldown } from "rolldown";
import { bundlePath, cachePath, compileBundle } from "../dist/core/platform/bundle.js";

const ENTRIES = { program: "dist/cli/program.js", stripe: "dist/core/engine/stripes/stripe.js" };
const FOLDER = dirname(bundlePath("program"));

/** A module still finds the files that lie beside it in dist/. */
const ownUrls = {
  name: "own-urls",
  transform: {
    filter: { code: "import.meta.url" },
    handler: (code, id) =>
      code.replaceAll("import.meta.url", `new URL(${JSON.stringify(relative(FOLDER, id))}, __bundleUrl).href`),
  },
};

async function bundle(input) {
  const build = await rolldown({ input, platform: "node", plugins: [ownUrls] });
  const { output } = await build.generate({
    format: "cjs",
    strict: true,
    codeSplitting: false,
    dynamicImportInCjs: false,
    keepNames: true,
    comments: false,
  });
  return output[0];
}

/** Of every function, not only of those that loading runs. */
function bytecodeOf(name, source) {
  setFlagsFromString("--no-lazy");
  const script = compileBundle(name, source);
  // A cache is refused under other flags than it was made with.
  setFlagsFromString("--lazy");
  return script.createCachedData();
}

function licenceOf(folder) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`# ${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(folder, file), "utf8"))];
}

/** Agents may be starting from this checkout. */
function replace(file, content) {
  writeFileSync(`${file}.${process.pid}`, content);
  renameSync(`${file}.${process.pid}`, file);
}

mkdirSync(FOLDER, { recursive: true });
for (const file of readdirSync(FOLDER)) if (file.endsWith(".cache")) rmSync(join(FOLDER, file));
const packages = new Set();
for (const [name, input] of Object.entries(ENTRIES)) {
  const { code, moduleIds } = await bundle(input);
  const source = `// ${createHash("sha256").update(code).digest("hex").slice(0, 16)}\n${code}`;
  replace(bundlePath(name), source);
  replace(cachePath(name, source), bytecodeOf(name, source));
  for (const id of moduleIds) packages.add(/^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(id)?.[0]);
}
packages.delete(undefined);
replace(join(FOLDER, "LICENSES.txt"), [...packages].sort().flatMap(licenceOf).join("\n\n"));
