// Whether a binary will load on the oldest systems we support: RHEL 9, and a BlueField with 64 KiB pages.
import { execFileSync } from "node:child_process";

/** By Debian's name. */
export type Architecture = "amd64" | "arm64";

export interface Elf {
  arch?: Architecture;
  alignments: number[];
  libraries: string[];
  symbolVersions: string[];
}

/** RHEL 9's glibc, libstdc++ and libgcc. Ubuntu 22.04's are newer. */
const NEWEST_SYMBOLS: Record<string, string> = { GLIBC: "2.34", GLIBCXX: "3.4.29", CXXABI: "1.3.13", GCC: "11.0" };
const BASE_LIBRARIES = /^(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|atomic)|ld-linux-[\w-]+)\.so\.\d+$/;
const MACHINES: Record<string, Architecture> = { "Advanced Micro Devices X86-64": "amd64", AArch64: "arm64" };
const PAGE_BYTES = { amd64: 4096, arm64: 65536 };

export const isNewer = (version: string, than: string): boolean =>
  version.localeCompare(than, "en", { numeric: true }) > 0;

export function readElf(file: string): Elf {
  const options = {
    encoding: "utf8",
    stdio: "pipe",
    env: { ...process.env, LC_ALL: "C" },
    maxBuffer: 2 ** 26,
  } as const;
  const text = execFileSync("readelf", ["--wide", "-h", "-l", "-d", "-V", file], options);
  const all = (pattern: RegExp): string[] => [...text.matchAll(pattern)].map((match) => match[1]!);
  return {
    arch: MACHINES[all(/Machine:\s+(.*)/g)[0]!],
    alignments: all(/^\s*LOAD .* (0x\w+)$/gm).map(Number),
    libraries: all(/\(NEEDED\).*\[(.*)\]/g),
    symbolVersions: all(/Name: (\S+)\s+Flags/g),
  };
}

/** The reasons why a binary would not load on those systems. */
export function obstacles({ arch, alignments, libraries, symbolVersions }: Elf): string[] {
  if (!arch) return ["it is for neither amd64 nor arm64"];
  const tooNew = (name: string): boolean => {
    const [, family = "", version = ""] = /^([A-Z]+)_(.*)$/.exec(name) ?? [];
    // A name in place of a number, such as GLIBC_ABI_DT_RELR, sorts as newer, which is correct.
    return family in NEWEST_SYMBOLS && isNewer(version, NEWEST_SYMBOLS[family]!);
  };
  const pages = PAGE_BYTES[arch];
  return [
    ...symbolVersions.filter(tooNew).map((name) => `it needs ${name}, which RHEL 9 lacks`),
    ...libraries.filter((name) => !BASE_LIBRARIES.test(name)).map((name) => `it needs the library ${name}`),
    ...(alignments.some((bytes) => bytes < pages) ? [`it is not aligned for ${pages / 1024} KiB pages`] : []),
  ];
}
