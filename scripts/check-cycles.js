// Fails if imports or #includes form a circle. Type-only imports count. A C or C++ file and its header are one module.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import ts from "typescript";

const patterns = ["*.ts", "*.js", "*.c", "*.cc", "*.h", ":!third_party"];
const listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", ...patterns];
const files = execFileSync("git", listing, { encoding: "utf8" }).split("\0").filter(existsSync);

function dependenciesOf(file) {
  const text = readFileSync(file, "utf8");
  const names = /\.[jt]s$/.test(file)
    ? ts.preProcessFile(text).importedFiles.flatMap(({ fileName }) => (fileName.startsWith(".") ? fileName : []))
    : Array.from(text.matchAll(/^#include "(.+)"/gm), ([, name]) => name);
  return names.map((name) => join(dirname(file), name));
}

const moduleOf = (file) => file.replace(/\.(c|cc|h)$/, ".h").replace(/\.ts$/, ".js");
const edges = files.flatMap((file) => dependenciesOf(file).map((other) => `${moduleOf(file)} ${moduleOf(other)}\n`));

// tsort prints the modules of each circle, and fails if there is one.
const { status } = spawnSync("tsort", { input: edges.join(""), stdio: ["pipe", "ignore", "inherit"] });
process.exit(status ?? 1);
