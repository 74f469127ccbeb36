// Loads what scripts/bundle.js makes. Finding and compiling hundreds of modules would be most of an agent's start-up.
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { Script } from "node:vm";

type Wrapper = (exports: object, require: NodeJS.Require, url: URL) => void;

export const bundlePath = (name: string): string =>
  fileURLToPath(new URL(`../../bundles/${name}.cjs`, import.meta.url));

/** V8 checks that a cache is its own, but of the source only the length. So the first line is a digest, and names it. */
export const cachePath = (name: string, source: string): string =>
  `${bundlePath(name)}.${/^\/\/ (\w+)/.exec(source)![1]}.cache`;

export const compileBundle = (name: string, source: string, cachedData?: Buffer): Script =>
  new Script(`(function (exports, require, __bundleUrl) {${source}\n})`, { filename: bundlePath(name), cachedData });

export function loadBundle<Exports>(name: string): Exports {
  const path = bundlePath(name);
  const source = readFileSync(path, "utf8");
  const cache = cachePath(name, source);
  const script = compileBundle(name, source, existsSync(cache) ? readFileSync(cache) : undefined);
  const exports = {};
  (script.runInThisContext() as Wrapper)(exports, createRequire(path), pathToFileURL(path));
  return exports as Exports;
}
