// What `npm run package` makes, and what it refuses. Needs dpkg-deb, binutils and aarch64-linux-gnu-g++, on amd64.
import { execFile, execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { obstacles, readElf } from "../../packaging/elf.js";
import { VERSION, packagePath } from "../../proto/versions.js";

const PACKAGE = packagePath("packaging/package.js");
const out = mkdtempSync(join(tmpdir(), "offramp-release-"));
const run = (program, ...args) => execFileSync(program, args, { encoding: "utf8", maxBuffer: 2 ** 26 }).trim();
const deb = (arch) => join(out, `offramp_${VERSION.replace("-", "~")}_${arch}.deb`);
const addonsIn = (listing) => [...listing.matchAll(/([^/]+\/[a-z]+)-\w+\.node$/gm)].map((match) => match[1]).sort();
let printed: string;

beforeAll(async () => {
  printed = (await promisify(execFile)(process.execPath, [PACKAGE, "--out", out])).stdout;
}, 600_000);
afterAll(() => rmSync(out, { recursive: true }));

function compileForArm(name, source, ...flags) {
  execFileSync("aarch64-linux-gnu-g++", ["-xc++", "-", "-shared", "-fPIC", "-o", join(out, name), ...flags], {
    input: source,
  });
  return join(out, name);
}

test("the tarball has addons for both architectures", () => {
  const [tarball, ...debs] = printed.trim().split("\n");
  expect([basename(tarball), ...debs]).toEqual([`offramp-${VERSION}.tgz`, deb("amd64"), deb("arm64")]);
  const wanted = ["linux-arm64/kernels", "linux-arm64/system", "linux-x64/kernels", "linux-x64/system"];
  wanted.push("linux-arm64/rdma", "linux-x64/rdma");
  expect(addonsIn(run("tar", "--list", "--file", tarball))).toEqual(expect.arrayContaining(wanted));
});

test("the arm64 .deb has its own addons, aligned for 64 KiB pages, and only production dependencies", () => {
  expect(run("dpkg-deb", "--field", deb("arm64"), "Architecture")).toBe("arm64");
  expect(run("dpkg-deb", "--field", deb("arm64"), "Depends")).toContain("nodejs (>= 20.19)");
  const home = join(out, "arm64/usr/lib/offramp");
  run("dpkg-deb", "--extract", deb("arm64"), join(out, "arm64"));
  expect(readdirSync(join(home, "prebuilds"))).toEqual(["linux-arm64"]);
  const addons = readdirSync(home, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".node"));
  expect(addons.length).toBeGreaterThanOrEqual(2);
  for (const addon of addons) {
    // From the bytes, as the kernel reads them: e_machine, then p_align of the first program header.
    const elf = readFileSync(join(home, addon));
    expect([elf.readUInt16LE(18), elf.readBigUInt64LE(elf.readUInt32LE(32) + 48)]).toEqual([183, 65536n]);
  }
  run("npm", "ls", "--all", "--omit=dev", "--prefix", home);
  for (const tool of ["typescript", "vitest"]) expect(readdirSync(join(home, "node_modules"))).not.toContain(tool);
});

test("a binary with 4 KiB pages, a newer symbol or another library is caught", () => {
  expect(obstacles(readElf(compileForArm("fine.so", "")))).toEqual([]);
  const small = compileForArm("small.so", "", "-Wl,-z,max-page-size=4096");
  expect(obstacles(readElf(small))).toEqual(["it is not aligned for 64 KiB pages"]);

  writeFileSync(
    join(out, "versions"),
    "GLIBC_2.4 { a; }; GLIBC_2.38 { b; }; GLIBCXX_3.4.9 { c; }; GLIBCXX_3.4.31 { d; };",
  );
  const flags = [`-Wl,--version-script=${join(out, "versions")}`, "-Wl,-soname,libfuture.so.1"];
  const future = compileForArm("libfuture.so", "int a, b, c, d;", ...flags);
  const user = compileForArm("user.so", "extern int a, b, c, d; int f() { return a + b + c + d; }", "-xnone", future);
  expect(obstacles(readElf(user)).sort()).toEqual([
    "it needs GLIBCXX_3.4.31, which Ubuntu 22.04 lacks",
    "it needs GLIBC_2.38, which Ubuntu 22.04 lacks",
    "it needs the library libfuture.so.1",
  ]);
});

test.each([
  ["holds no Node", () => [out]],
  ["is not a Linux program", () => [PACKAGE]],
  ["is not Node.js", () => [compileForArm("other", "")]],
  ["is Node.js 20.9.0, and Offramp needs 20.19", () => [compileForArm("old", 'auto id = "node.js/v20.9.0";')]],
  ["is for amd64, which gets no .deb", () => [process.execPath, "--arch", "arm64"]],
])("--node is refused if it %s", (message, args) => {
  const { status, stderr } = spawnSync(process.execPath, [PACKAGE, "--node", ...args()], { encoding: "utf8" });
  expect([status, stderr]).toEqual([1, expect.stringContaining(message)]);
});
