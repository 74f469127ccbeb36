// Loads a bundle that scripts/bundler.js made. Without a bundle, finding and compiling hundreds of modules would take
// most of an agent's start-up time.
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { Script } from "node:vm";

type Wrapper = (exports: object, require: NodeJS.Require, url: URL) => void;

export const bundlePath = (name: string): string =>
  fileURLToPath(new URL(`../../bundles/${name}.cjs`, import.meta.url));

/**
 * V8 checks only the length of the source against a cache. So the cache is named after a digest, the source's first
 * line.
 */
export const cachePath = (path: string, source: string): string => `${path}.${/^\/\/ (\w+)/.exec(source)![1]}.cache`;

export const compileBundle = (filename: string, source: string, cachedData?: Buffer): Script =>
  new Script(`(function (exports, require, __bundleUrl) {${source}\n})`, { filename, cachedData });

export function loadBundle<Exports>(path: string): Exports {
  const source = readFileSync(path, "utf8");
  const cache = cachePath(path, source);
  const script = compileBundle(path, source, existsSync(cache) ? readFileSync(cache) : undefined);
  const exports = {};
  (script.runInThisContext() as Wrapper)(exports, createRequire(path), pathToFileURL(path));
  return exports as Exports;
}
