// A copy of the package whose prebuilds do not fit, as on a machine that it was not built for.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { canBuildVerbs } from "../../../../core/native/addons.js";
import { packagePath } from "../../../../common/versions.js";

const PLATFORM = `linux-${process.arch}`;
const USE_ADDON = `
  const { system } = await import("./dist/core/native/system.js");
  try { console.log(fs.fstatSync(system().createMemfd(123)).size); }
  catch ({ code, message }) { console.log(code, message); }`;
const USE_VERBS = `
  await (await import("./dist/core/native/addons.js")).prebuildAddons();
  const { rdmaFactory } = await import("./dist/core/native/rdma.js");
  try { rdmaFactory(); } catch ({ code, message }) { console.log(code, message); }`;

let folder: string;
beforeAll(() => {
  folder = mkdtempSync(join(tmpdir(), "offramp addons "));
  for (const part of [
    "package.json",
    `prebuilds/${PLATFORM}`,
    "core/native",
    "clients/c",
    "dist/core/native",
    "dist/proto",
    "dist/common",
    "third_party",
  ]) {
    cpSync(packagePath(part), join(folder, part), { recursive: true });
  }
  symlinkSync(packagePath("node_modules"), join(folder, "node_modules"));
  // Without optimizing, which takes half the time.
  writeFileSync(join(folder, "cxx"), `#!/bin/sh\nexec ${process.env.CXX || "c++"} "$@" -O0\n`, { mode: 0o755 });
});
afterAll(() => rmSync(folder, { recursive: true, force: true }));

async function useAddon(compiler: string, script = USE_ADDON, more = {}): Promise<string> {
  const env = { PATH: process.env.PATH, CXX: join(folder, compiler), XDG_CACHE_HOME: join(folder, "cache") };
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], {
    cwd: folder,
    env: { ...env, ...more },
  });
  return stdout.trim();
}

test("without rdma-core's libraries or headers, the build passes and RDMA names what to install", async () => {
  const hiding = join(folder, "hiding");
  mkdirSync(join(hiding, "infiniband"), { recursive: true });
  const env = { LD_LIBRARY_PATH: hiding, CPATH: hiding, XDG_CACHE_HOME: hiding };
  writeFileSync(join(hiding, "libibverbs.so.1"), "");
  expect(await useAddon("cxx", USE_VERBS, env)).toMatch(
    canBuildVerbs() ? /^UNAVAILABLE .*libibverbs\.so\.1.*; install libibverbs1.*RHEL/ : /^UNAVAILABLE .*libibverbs-dev/,
  );

  const prebuilds = join(folder, "prebuilds", PLATFORM);
  for (const file of readdirSync(prebuilds)) if (file.startsWith("rdma-")) rmSync(join(prebuilds, file));
  writeFileSync(join(hiding, "infiniband/verbs.h"), "#include <not-installed.h>\n");
  expect(await useAddon("cxx", USE_VERBS, env)).toMatch(
    /^UNAVAILABLE .*not-installed\.h.*libibverbs-dev.*rdma-core-devel/,
  );
  // The headers' going, like their coming, leaves the rest of the plane as it was built.
  expect(readdirSync(prebuilds).filter((file) => file.startsWith("plane-"))).toEqual(
    readdirSync(packagePath("prebuilds", PLATFORM)).filter((file) => file.startsWith("plane-")),
  );
});

test("a prebuild needs no compiler; one that will not load is compiled into the cache, once", async () => {
  expect(await useAddon("missing")).toBe("123");
  expect(existsSync(join(folder, "cache"))).toBe(false);

  const prebuilds = join(folder, "prebuilds", PLATFORM);
  const name = readdirSync(prebuilds).find((file) => file.startsWith("system-"))!;
  writeFileSync(join(prebuilds, name), "built for another libc");
  expect(await useAddon("missing")).toMatch(/^UNAVAILABLE cannot build the system addon.*Install a C\+\+17 compiler/s);
  expect(await useAddon("cxx")).toBe("123");
  expect(readdirSync(join(folder, "cache", "offramp", PLATFORM))).toEqual([name]);

  rmSync(prebuilds, { recursive: true });
  expect(await useAddon("missing")).toBe("123");

  // A build of other sources is never loaded.
  writeFileSync(join(folder, "core/native/system/system.h"), "// Edited.\n", { flag: "a" });
  expect(await useAddon("missing")).toMatch(/^UNAVAILABLE/);
});
