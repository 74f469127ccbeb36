// Whether a binary will load on the oldest system we support: Ubuntu 22.04, which on a BlueField may have 64 KiB pages.
import { execFileSync } from "node:child_process";

/** Ubuntu 22.04's glibc, libstdc++ and libgcc. */
const NEWEST_SYMBOLS = { GLIBC: "2.35", GLIBCXX: "3.4.30", CXXABI: "1.3.13", GCC: "12.0.0" };
const BASE_LIBRARIES = /^(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|atomic)|ld-linux-[\w-]+)\.so\.\d+$/;
const MACHINES = { "Advanced Micro Devices X86-64": "amd64", AArch64: "arm64" };
const PAGE_BYTES = { amd64: 4096, arm64: 65536 };

export const isNewer = (version, than) => version.localeCompare(than, "en", { numeric: true }) > 0;

/** `arch` is Debian's name for it. */
export function readElf(file) {
  const options = { encoding: "utf8", stdio: "pipe", env: { ...process.env, LC_ALL: "C" }, maxBuffer: 2 ** 26 };
  const text = execFileSync("readelf", ["--wide", "-h", "-l", "-d", "-V", file], options);
  const all = (pattern) => [...text.matchAll(pattern)].map((match) => match[1]);
  return {
    arch: MACHINES[all(/Machine:\s+(.*)/g)[0]],
    alignments: all(/^\s*LOAD .* (0x\w+)$/gm).map(Number),
    libraries: all(/\(NEEDED\).*\[(.*)\]/g),
    symbolVersions: all(/Name: (\S+)\s+Flags/g),
  };
}

/** Why it would not load there; empty if it would. */
export function obstacles({ arch, alignments, libraries, symbolVersions }) {
  if (!arch) return ["it is for neither amd64 nor arm64"];
  const tooNew = (name) => {
    const [, family, version] = /^([A-Z]+)_(.*)$/.exec(name) ?? [];
    // A name in place of a number, such as GLIBC_ABI_DT_RELR, sorts as newer, and is.
    return family in NEWEST_SYMBOLS && isNewer(version, NEWEST_SYMBOLS[family]);
  };
  const pages = PAGE_BYTES[arch];
  return [
    ...symbolVersions.filter(tooNew).map((name) => `it needs ${name}, which Ubuntu 22.04 lacks`),
    ...libraries.filter((name) => !BASE_LIBRARIES.test(name)).map((name) => `it needs the library ${name}`),
    ...(alignments.some((bytes) => bytes < pages) ? [`it is not aligned for ${pages / 1024} KiB pages`] : []),
  ];
}
