// Runs the samples of docs/clients/c.md, docs/clients/python.md and docs/users/pytorch.md. They use the files of the
// npm tarball, read-only and with an empty cache.
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { VERSION, packagePath } from "../../../common/versions.js";
import { useFolder } from "../../support/cli.js";
import { useLab } from "../../support/cluster.js";
import { quickCompiler } from "../../support/compiler.js";
import { runRanks } from "../../support/ranks.js";
import { samples } from "../../support/samples.js";

const PYTORCH = packagePath(".tools/envs/pytorch/bin");
const lab = useLab({ nodes: 2 });
const folder = useFolder();
const [home, work, bin, venv] = ["package", "work", "bin", "venv"].map((name) => join(folder, name));
const env = {
  PATH: [bin, join(venv, "bin"), dirname(process.execPath), "/usr/bin", "/bin"].join(":"),
  XDG_CACHE_HOME: join(folder, "cache"),
  // pip reads this 0 as "do not isolate".
  PIP_NO_BUILD_ISOLATION: "0",
  PIP_NO_INDEX: "1",
};

async function shell(script: string, more = {}): Promise<string> {
  const inLab = Object.fromEntries(Object.entries(lab().env).filter(([name]) => name.startsWith("OFFRAMP_")));
  const readOnly = 'mount --bind -o ro "$0" "$0" && exec bash -ec "$1"';
  const options = { cwd: work, env: { ...inLab, ...env, ...more }, timeout: 110_000 };
  return (await promisify(execFile)("unshare", ["--mount", "sh", "-c", readOnly, home, script], options)).stdout;
}

beforeAll(() => {
  const listing = execFileSync("npm", ["pack", "--dry-run", "--ignore-scripts", "--json"], { cwd: packagePath() });
  for (const { path } of JSON.parse(`${listing}`)[0].files) cpSync(packagePath(path), join(home, path));
  for (const made of [work, bin]) mkdirSync(made);
  quickCompiler(bin, "cc");
  symlinkSync(packagePath("node_modules"), join(home, "node_modules"));
  symlinkSync(join(home, "dist/cli/main.js"), join(bin, "offramp"));
  symlinkSync(join(home, "docs"), join(work, "docs"));
  execFileSync(join(PYTORCH, "python"), ["-m", "venv", "--system-site-packages", "--without-pip", venv]);
});

test("the C page's commands work, and the library exports only what its header declares", async () => {
  for (const { code, output = "" } of samples("sh", "clients/c.md")) expect(await shell(code)).toBe(output);
  const exported = (await shell("nm -D --defined-only opt/lib/libofframp.so")).match(/(?<= T )\S+/g)!;
  const declared = readFileSync(join(work, "opt/include/offramp.h"), "utf8").match(
    /(?<=^(?!static)\w.* )offramp_\w+(?=\()/gm,
  )!;
  expect(exported.sort()).toEqual(declared.map((name) => `${name}@@OFFRAMP_1`).sort());
});

test("the PyTorch page's commands and the Python page's samples work", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  for (const { code, output = "" } of samples("sh", "users/pytorch.md")) {
    expect(await shell(code, { MASTER_PORT: `${port}` })).toBe(output);
  }
  const programs = samples("python", "clients/python.md");
  expect(programs).not.toEqual([]);
  for (const { code, output } of programs) {
    const sample = join(work, "sample.py");
    writeFileSync(sample, code);
    expect(await runRanks(lab(), 2, [join(venv, "bin/python"), sample], env)).toEqual([output, output]);
  }
});

test("the Python package passes mypy's strict checks, and has this release's version", async () => {
  const project = join(home, "clients/python");
  expect(await shell(`cd "${project}"; "${PYTORCH}/mypy" --cache-dir /dev/null offramp || true`)).toMatch(/^Success/);
  expect(readdirSync(join(project, "offramp"))).toContain("py.typed");
  expect(readFileSync(join(project, "pyproject.toml"), "utf8")).toContain(`\nversion = "${VERSION}"\n`);
});

test("the C library's message code is what scripts/generate/nanopb.sh makes of proto/ now", async () => {
  await shell(`mkdir gen; "${packagePath("scripts/generate/nanopb.sh")}" "$PWD/gen"`);
  expect(await shell(`diff -r gen/offramp "${home}/clients/c/gen/offramp" || true`)).toBe("");
});
