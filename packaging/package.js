// `npm run package`: the npm tarball, and an RPM and a .deb for each architecture that this machine can compile for.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, readdirSync, realpathSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { Option, program } from "commander";
import { canBuildVerbs, prebuildAddons } from "../dist/core/native/addons.js";
import { buildDeb } from "../dist/packaging/deb.js";
import { isNewer, obstacles, readElf } from "../dist/packaging/elf.js";
import { buildRpm } from "../dist/packaging/rpm.js";
import { stage } from "../dist/packaging/stage.js";
import { packagePath } from "../dist/common/versions.js";

/** By Debian's name. */
const TARGETS = {
  amd64: { nodeArch: "x64", crossCompiler: "x86_64-linux-gnu-g++" },
  arm64: { nodeArch: "arm64", crossCompiler: "aarch64-linux-gnu-g++" },
};
const FORMATS = {
  rpm: { build: buildRpm, tool: "rpmbuild", from: "rpm (on RHEL, rpm-build)" },
  deb: { build: buildDeb, tool: "dpkg-deb", from: "dpkg (on RHEL, from EPEL)" },
};

const fail = (message) => program.error(`package: ${message}`);
const installed = (tool) => !spawnSync(tool, ["--version"], { stdio: "ignore", timeout: 10_000 }).error;
/** npm runs scripts in the package's folder, but the user's paths are relative to where npm was called. */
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
  // The binary may be for the other architecture, so read its version without running it.
  const version = /node\.js\/v(\d+\.\d+\.\d+)/.exec(readFileSync(file, "latin1"))?.[1];
  if (!version) fail(`${file} is not Node.js. ${remedy}`);
  const oldest = JSON.parse(readFileSync(packagePath("package.json"), "utf8")).engines.node.replace(">=", "");
  if (isNewer(oldest, version)) fail(`${file} is Node.js ${version}, and Offramp needs ${oldest} or later.`);
  const license = join(dirname(file), "../LICENSE");
  return { ...elf, file, version, license: existsSync(license) ? license : undefined };
}

/** Whether a format's tool is here. Its absence is an error only if the format was asked for. */
function canBuild(format, required) {
  const { tool, from } = FORMATS[format];
  if (installed(tool)) return true;
  if (required) fail(`${tool} is not installed; install ${from}.`);
  console.error(`package: ${tool} is not installed, so no .${format} is built; install ${from}.`);
  return false;
}

/** Returns false if there is no compiler for `arch` and it is not `required`. */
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
    checkLoads(file, elf, "Delete it, and build on Debian 12, Ubuntu 22.04 or RHEL 9.");
  }
  return true;
}

const options = program
  .name("npm run package --")
  .description("Builds the npm tarball, the RPMs and the .deb files, and prints their paths.")
  .addOption(new Option("--arch <arch...>", "build only for these").choices(Object.keys(TARGETS)))
  .addOption(new Option("--format <format...>", "build only these").choices(Object.keys(FORMATS)).conflicts("deb"))
  .option("--node <path...>", "a Node.js to bundle in the packages of its architecture")
  .option("--no-deb", "build only the tarball")
  .option("--no-compress", "build sooner, for a trial")
  .option("--out <folder>", "where the files go (default: release/)")
  .parse()
  .opts();

if (!installed("readelf")) fail("readelf is not installed; install binutils.");
const asked = options.deb ? [...new Set(options.format ?? Object.keys(FORMATS))] : [];
const formats = asked.filter((format) => canBuild(format, options.format));
if (!canBuildVerbs())
  console.error("package: RDMA is left out; install libibverbs-dev and librdmacm-dev (on RHEL, rdma-core-devel).");
const wanted = [...new Set(options.arch ?? Object.keys(TARGETS))];
const nodes = {};
for (const node of (options.node ?? []).map(fromCaller).map(inspectNode)) {
  if (nodes[node.arch]) fail(`--node names two builds for ${node.arch}; give one.`);
  if (formats.length === 0 || !wanted.includes(node.arch))
    fail(`${node.file} is for ${node.arch}, which gets no package.`);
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
for (const arch of formats.length > 0 ? built : []) {
  const scratch = mkdtempSync(join(tmpdir(), "offramp-package-"));
  try {
    const staged = stage(join(scratch, "root"), tarball, arch, `linux-${TARGETS[arch].nodeArch}`, nodes[arch]);
    for (const format of formats)
      console.log(FORMATS[format].build(staged, { folder: out, compress: options.compress }));
  } finally {
    rmSync(scratch, { recursive: true });
  }
}
