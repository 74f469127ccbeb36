// `npm run package`: the npm tarball, and a .deb for each architecture that this machine can compile for.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, readdirSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Option, program } from "commander";
import { canBuildVerbs, prebuildAddons } from "../dist/core/native/addons.js";
import { packagePath } from "../dist/proto/versions.js";
import { buildDeb } from "./deb.js";
import { isNewer, obstacles, readElf } from "./elf.js";

/** By Debian's name. */
const TARGETS = {
  amd64: { nodeArch: "x64", crossCompiler: "x86_64-linux-gnu-g++" },
  arm64: { nodeArch: "arm64", crossCompiler: "aarch64-linux-gnu-g++" },
};

const fail = (message) => program.error(`package: ${message}`);
const installed = (tool) => !spawnSync(tool, ["--version"], { stdio: "ignore", timeout: 10_000 }).error;
/** npm runs scripts in the package's folder, and paths are meant from where it was called. */
const fromCaller = (path) => resolve(process.env.INIT_CWD ?? ".", path);

function checkLoads(file, elf, remedy) {
  const found = obstacles(elf);
  if (found.length > 0) fail(`${file} cannot ship: ${found.join("; ")}. ${remedy}`);
}

function inspectNode(path) {
  const remedy = "Give --node an official Linux build of Node.js, unpacked: its folder, or its bin/node.";
  let file, elf;
  try {
    file = realpathSync(statSync(path).isDirectory() ? join(path, "bin/node") : path);
    elf = readElf(file);
  } catch (error) {
    fail(`${path} ${error.code === "ENOENT" ? "holds no Node" : "is not a Linux program"}. ${remedy}`);
  }
  checkLoads(file, elf, remedy);
  // It may be for the other architecture, so it cannot be asked.
  const version = /node\.js\/v(\d+\.\d+\.\d+)/.exec(readFileSync(file, "latin1"))?.[1];
  if (!version) fail(`${file} is not Node.js. ${remedy}`);
  const oldest = JSON.parse(readFileSync(packagePath("package.json"), "utf8")).engines.node.replace(">=", "");
  if (isNewer(oldest, version)) fail(`${file} is Node.js ${version}, and Offramp needs ${oldest} or later.`);
  const license = join(dirname(file), "../LICENSE");
  return { ...elf, file, version, license: existsSync(license) ? license : undefined };
}

/** Returns false if there is no compiler for `arch`, and nobody insisted on it. */
async function buildAddons(arch, required) {
  const { nodeArch, crossCompiler } = TARGETS[arch];
  if (nodeArch === process.arch) await prebuildAddons();
  else if (installed(crossCompiler)) await prebuildAddons(nodeArch, crossCompiler);
  else {
    if (required) fail(`building for ${arch} needs ${crossCompiler}; install it.`);
    console.error(`package: ${crossCompiler} is not installed, so nothing is built for ${arch}.`);
    return false;
  }
  const folder = packagePath("prebuilds", `linux-${nodeArch}`);
  for (const file of readdirSync(folder).map((name) => join(folder, name))) {
    const elf = readElf(file);
    if (elf.arch !== arch) fail(`${file} is not for ${arch}; delete it, and check CXX.`);
    checkLoads(file, elf, "Delete it, and build on Debian 12 or Ubuntu 22.04.");
  }
  return true;
}

const options = program
  .name("npm run package --")
  .description("Builds the npm tarball and the .deb files, and prints their paths.")
  .addOption(new Option("--arch <arch...>", "build only for these").choices(Object.keys(TARGETS)))
  .option("--node <path...>", "a Node.js to bundle in the .deb of its architecture")
  .option("--no-deb", "build only the tarball")
  .option("--out <folder>", "where the files go (default: release/)")
  .parse()
  .opts();

if (!installed("readelf")) fail("readelf is not installed; install binutils.");
if (options.deb && !installed("dpkg-deb")) fail("dpkg-deb is not installed; install dpkg, or pass --no-deb.");
if (!canBuildVerbs())
  console.error("package: libibverbs-dev and librdmacm-dev are not installed, so RDMA is left out.");
const wanted = [...new Set(options.arch ?? Object.keys(TARGETS))];
const nodes = {};
for (const node of (options.node ?? []).map(fromCaller).map(inspectNode)) {
  if (nodes[node.arch]) fail(`--node names two builds for ${node.arch}; give one.`);
  if (!options.deb || !wanted.includes(node.arch)) fail(`${node.file} is for ${node.arch}, which gets no .deb.`);
  nodes[node.arch] = node;
}

const built = [];
for (const arch of wanted) if (await buildAddons(arch, options.arch || nodes[arch])) built.push(arch);

const out = options.out ? fromCaller(options.out) : packagePath("release");
mkdirSync(out, { recursive: true });
const pack = ["pack", "--ignore-scripts", "--json", "--pack-destination", out];
const [{ filename }] = JSON.parse(execFileSync("npm", pack, { cwd: packagePath(), timeout: 600_000 }));
const tarball = join(out, filename);
console.log(tarball);
for (const arch of options.deb ? built : []) {
  console.log(buildDeb({ tarball, arch, prebuilds: `linux-${TARGETS[arch].nodeArch}`, node: nodes[arch], out }));
}
