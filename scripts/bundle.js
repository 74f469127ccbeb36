// Makes dist/bundles/: the command, and the licences of the packages inside it. An updated dependency reaches the
// command only when this runs again. The client library is not bundled, and the package leaves out the bytecode.
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { bundlePath } from "../dist/core/platform/bundle.js";
import { writeBundle } from "./bundler.js";

function licenceOf(folder) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`# ${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(folder, file), "utf8"))];
}

const modules = await writeBundle("dist/cli/program.js", bundlePath("program"));
const packages = new Set(modules.flatMap((path) => /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
writeFileSync("dist/bundles/LICENSES.txt", [...packages].sort().flatMap(licenceOf).join("\n\n"));
