// What `npm run package` makes, and what it refuses. Needs root, dpkg-deb, rpm, mandoc, binutils and
// aarch64-linux-gnu-g++, on amd64.
import { execFile, execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { obstacles, readElf } from "../../../packaging/elf.js";
import { VERSION, packagePath } from "../../../common/versions.js";
import { offramp, useFolder } from "../../support/cli.js";
import { quickCompiler } from "../../support/compiler.js";
import { THOROUGH } from "../../support/thorough.js";
import { PACKAGE } from "../../support/release.js";

const out = useFolder();
const run = (program, ...args) => execFileSync(program, args, { encoding: "utf8", maxBuffer: 2 ** 26 }).trim();
const which = (program) => run("sh", "-c", `command -v ${program}`);
const deb = join(out, `offramp_${VERSION.replace("-", "~")}_arm64.deb`);
const rpm = join(out, `offramp-${VERSION.replace("-", "~")}-1.aarch64.rpm`);
const root = join(out, "arm64");
const addonsIn = (listing) => [...listing.matchAll(/([^/]+\/[a-z]+)-\w+\.node$/gm)].map((match) => match[1]).sort();
let printed: string;

/** The mount keeps unoptimised addons out of the checkout. */
function withoutOptimising() {
  quickCompiler(join(out, "bin"), "aarch64-linux-gnu-g++");
  const script = 'mkdir -p "$0"; mount -t tmpfs addons "$0"; PATH=$1:$PATH; shift; exec "$@"';
  return ["unshare", "--mount", "sh", "-ec", script, packagePath("prebuilds/linux-arm64"), join(out, "bin")];
}

beforeAll(async () => {
  // rpm.test.ts has the x86_64 RPM.
  const [program, ...args] = THOROUGH ? PACKAGE : [...withoutOptimising(), ...PACKAGE, "--format", "deb"];
  printed = (await promisify(execFile)(program, [...args, "--arch", "arm64", "--out", out])).stdout;
  run("dpkg-deb", "--extract", deb, root);
}, 600_000);

function compileForArm(name, source, ...flags) {
  execFileSync("aarch64-linux-gnu-g++", ["-xc++", "-", "-shared", "-fPIC", "-o", join(out, name), ...flags], {
    input: source,
  });
  return join(out, name);
}

test("the tarball has addons for both architectures", () => {
  const [tarball, ...packages] = printed.trim().split("\n");
  expect([basename(tarball), ...packages]).toEqual([`offramp-${VERSION}.tgz`, ...(THOROUGH ? [rpm] : []), deb]);
  const wanted = ["linux-arm64/kernels", "linux-arm64/system", "linux-x64/kernels", "linux-x64/system"];
  wanted.push("linux-arm64/rdma", "linux-x64/rdma");
  expect(addonsIn(run("tar", "--list", "--file", tarball))).toEqual(expect.arrayContaining(wanted));
});

test("the arm64 .deb has its own addons, aligned for 64 KiB pages, and only production dependencies", () => {
  expect(run("dpkg-deb", "--field", deb, "Architecture")).toBe("arm64");
  expect(run("dpkg-deb", "--field", deb, "Depends")).toContain("nodejs (>= 20.19)");
  const home = join(root, "usr/lib/offramp");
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

test("the installed manual's links lead to installed files", () => {
  const home = join(root, "usr/lib/offramp");
  const pages = run("find", home, "-name", "node_modules", "-prune", "-o", "-name", "*.md", "-print").split("\n");
  const targets = pages.flatMap((page) =>
    Array.from(readFileSync(page, "utf8").matchAll(/\]\((?!https?:)([^)#]+)/g), ([, link]) =>
      join(dirname(page), link),
    ),
  );
  expect(targets.length).toBeGreaterThan(pages.length);
  expect(targets.filter((target) => !existsSync(target))).toEqual([]);
});

if (THOROUGH)
  test("the other RPM is for aarch64, and needs a Node as it has none", () => {
    expect(run("rpm", "-qp", "--queryformat", "%{ARCH}", rpm)).toBe("aarch64");
    expect(run("rpm", "-qp", "--requires", rpm)).toContain("nodejs >= 1:20.19");
  });

test("the man pages pass mandoc's lint, and have every command, flag and setting", () => {
  const man = join(root, "usr/share/man");
  const pages = run("find", man, "-type", "f").split("\n");
  for (const page of pages) {
    expect(spawnSync("mandoc", ["-T", "lint", page], { encoding: "utf8" })).toMatchObject({ status: 0, stdout: "" });
  }

  // Bold is a letter, a backspace, and the letter again.
  const read = (page) => run("mandoc", "-T", "utf8", join(man, `${page}.gz`)).replace(/.[\b]/g, "");
  const [, commands] = offramp(["--help"]).stdout.split("Commands:");
  for (const name of commands.match(/(?<=^ {2})(?!help)[\w-]+/gm)!) {
    expect(read("man1/offramp.1")).toContain(`offramp-${name}(1)`);
    expect(pages).toContain(join(man, `man1/offramp-${name}.1.gz`));
  }
  for (const command of [["run"], ["certs", "issue"]]) {
    const page = read(`man1/offramp-${command.join("-")}.1`);
    const words = offramp([...command, "--help"]).stdout.match(/--[\w-]+( <\S+>)?|offramp run -n.*/g)!;
    for (const word of words) expect(page).toContain(word);
  }
  const settings = read("man5/offramp.toml.5");
  const sample = readFileSync(packagePath("packaging/offramp.toml"), "utf8");
  for (const line of sample.match(/(?<=^#)\w.*|^\[.*/gm)!) expect(settings).toContain(line);
});

test("without rpmbuild and dpkg-deb, the tarball is built with a message, unless a format was asked for", () => {
  const PATH = join(out, "few");
  mkdirSync(PATH);
  for (const tool of ["readelf", "c++"]) symlinkSync(which(tool), join(PATH, tool));
  // In place of npm, whose tarball the other tests have.
  writeFileSync(join(PATH, "npm"), `#!/bin/sh\necho '[{"filename": "made.tgz"}]'\n`, { mode: 0o755 });
  const [node, ...args] = [...PACKAGE, "--arch", "amd64", "--out", out];
  const build = (...more) => spawnSync(node, [...args, ...more], { env: { PATH }, encoding: "utf8" });
  const message = expect.stringContaining("rpmbuild is not installed");
  expect(build()).toMatchObject({ status: 0, stdout: `${out}/made.tgz\n`, stderr: message });
  expect(build("--format", "rpm")).toMatchObject({ status: 1, stdout: "", stderr: message });
});

test("a binary with 4 KiB pages, a newer symbol or another library is caught", () => {
  expect(obstacles(readElf(compileForArm("fine.so", "")))).toEqual([]);
  const small = compileForArm("small.so", "", "-Wl,-z,max-page-size=4096");
  expect(obstacles(readElf(small))).toEqual(["it is not aligned for 64 KiB pages"]);

  writeFileSync(
    join(out, "versions"),
    "GLIBC_2.4 { a; }; GLIBC_2.35 { b; }; GLIBCXX_3.4.9 { c; }; GLIBCXX_3.4.30 { d; };",
  );
  const flags = [`-Wl,--version-script=${join(out, "versions")}`, "-Wl,-soname,libfuture.so.1"];
  const future = compileForArm("libfuture.so", "int a, b, c, d;", ...flags);
  const user = compileForArm("user.so", "extern int a, b, c, d; int f() { return a + b + c + d; }", "-xnone", future);
  expect(obstacles(readElf(user)).sort()).toEqual([
    "it needs GLIBCXX_3.4.30, which RHEL 9 lacks",
    "it needs GLIBC_2.35, which RHEL 9 lacks",
    "it needs the library libfuture.so.1",
  ]);
});

test.each([
  ["holds no Node", () => [out]],
  ["is not a Linux program", () => [PACKAGE[1]]],
  ["is not Node.js", () => [compileForArm("other", "")]],
  ["is Node.js 20.9.0, and Offramp needs 20.19", () => [compileForArm("old", 'auto id = "node.js/v20.9.0";')]],
  ["is for amd64, which gets no package", () => [process.execPath, "--arch", "arm64"]],
])("--node is refused if it %s", (message, args) => {
  const { status, stderr } = spawnSync(process.execPath, [PACKAGE[1], "--node", ...args()], { encoding: "utf8" });
  expect([status, stderr]).toEqual([1, expect.stringContaining(message)]);
});
