// A copy of the package whose prebuilds do not fit, as on a machine that it was not built for.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { packagePath } from "../../../proto/versions.js";

const PLATFORM = `linux-${process.arch}`;
const USE_ADDON = `
  const { system } = await import("./dist/core/native/system.js");
  try { console.log(fs.fstatSync(system().createMemfd(123)).size); }
  catch ({ code, message }) { console.log(code, message); }`;

let folder: string;
beforeAll(() => {
  folder = mkdtempSync(join(tmpdir(), "offramp addons "));
  for (const part of ["package.json", "prebuilds", "core/native", "dist/core/native", "dist/proto"]) {
    cpSync(packagePath(part), join(folder, part), { recursive: true });
  }
  symlinkSync(packagePath("node_modules"), join(folder, "node_modules"));
  // Without optimizing, which takes half the time.
  writeFileSync(join(folder, "cxx"), `#!/bin/sh\nexec ${process.env.CXX || "c++"} "$@" -O0\n`, { mode: 0o755 });
});
afterAll(() => rmSync(folder, { recursive: true, force: true }));

async function useAddon(compiler: string): Promise<string> {
  const env = { PATH: process.env.PATH, CXX: join(folder, compiler), XDG_CACHE_HOME: join(folder, "cache") };
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", USE_ADDON], {
    cwd: folder,
    env,
  });
  return stdout.trim();
}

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
