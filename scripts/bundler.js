// Joins a module and all that it imports into one file, with V8's bytecode beside it, for core/platform/bundle.ts.
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { setFlagsFromString } from "node:v8";
import { rolldown } from "rolldown";
import { cachePath, compileBundle } from "../dist/core/platform/bundle.js";

/** A module still finds the files that lie beside its original. */
const ownUrls = (folder) => ({
  name: "own-urls",
  transform: {
    filter: { code: "import.meta.url" },
    handler: (code, id) =>
      code.replaceAll("import.meta.url", `new URL(${JSON.stringify(relative(folder, id))}, __bundleUrl).href`),
  },
});

/** Of every function, not only of those that loading runs. */
function bytecodeOf(path, source) {
  setFlagsFromString("--no-lazy");
  const script = compileBundle(path, source);
  // A cache is refused under other flags than it was made with.
  setFlagsFromString("--lazy");
  return script.createCachedData();
}

/** Agents may be starting from this checkout. */
function replace(file, content) {
  writeFileSync(`${file}.${process.pid}`, content);
  renameSync(`${file}.${process.pid}`, file);
}

/** Returns the paths of the modules that went into it. */
export async function writeBundle(input, path) {
  const folder = dirname(path);
  const build = await rolldown({ input, platform: "node", plugins: [ownUrls(folder)] });
  const { output } = await build.generate({
    format: "cjs",
    strict: true,
    codeSplitting: false,
    dynamicImportInCjs: false,
    keepNames: true,
    comments: false,
  });
  await build.close();
  const [{ code, moduleIds }] = output;
  const source = `// ${createHash("sha256").update(code).digest("hex").slice(0, 16)}\n${code}`;
  mkdirSync(folder, { recursive: true });
  for (const file of readdirSync(folder)) if (file.startsWith(`${basename(path)}.`)) rmSync(join(folder, file));
  replace(path, source);
  replace(cachePath(path, source), bytecodeOf(path, source));
  return moduleIds;
}
