// The tree that both packages install: the npm tarball, and the dependencies that this checkout has. It needs no network.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join, relative } from "node:path";
import { gzipSync } from "node:zlib";
import { COMPLETIONS } from "../cli/completion.js";
import { program } from "../cli/program.js";
import { packagePath } from "../common/versions.js";
import type { Architecture } from "./elf.js";
import { commandPages, settingsPage } from "./man.js";

export const HOME = "/usr/lib/offramp";

export interface BundledNode {
  file: string;
  version: string;
  libraries: string[];
  license?: string;
}

/** What a format needs to make its package. */
export interface Staged {
  root: string;
  arch: Architecture;
  version: string;
  summary: string;
  description: string;
  maintainer: string;
  oldestNode: string;
  node?: BundledNode;
}

export interface Output {
  folder: string;
  compress: boolean;
}

interface Manifest {
  version: string;
  description: string;
  author?: string;
  engines: { node: string };
}

export const run = (tool: string, ...args: string[]): string =>
  execFileSync(tool, args, { encoding: "utf8", stdio: "pipe", timeout: 600_000 });
export const readSource = (...path: string[]): string => fs.readFileSync(packagePath(...path), "utf8");

/** Makes the file's folders too. */
export function put(root: string, path: string, content: string | Buffer, mode = 0o644): void {
  fs.mkdirSync(dirname(join(root, path)), { recursive: true });
  fs.writeFileSync(join(root, path), content, { mode });
}

function link(root: string, path: string, target: string): void {
  fs.mkdirSync(dirname(join(root, path)), { recursive: true });
  fs.symlinkSync(relative(dirname(path), target), join(root, path));
}

function copyDependencies(home: string): void {
  type Lock = { packages: Record<string, { dev?: boolean; optional?: boolean }> };
  for (const [path, { dev, optional }] of Object.entries(
    (JSON.parse(readSource("package-lock.json")) as Lock).packages,
  )) {
    const from = packagePath(path);
    if (path === "" || dev || (optional && !fs.existsSync(from))) continue;
    // The packages nested in this one have their own entries. Source maps would be a fifth of the bytes.
    const filter = (file: string): boolean => file !== join(from, "node_modules") && !/\.[cm]?[jt]s\.map$/.test(file);
    fs.cpSync(from, join(home, path), { recursive: true, filter });
  }
}

function addManPages(root: string, version: string): void {
  const edition = { version, date: new Date().toISOString().slice(0, 10) };
  const pages = [...commandPages(program, edition), settingsPage(readSource("packaging/offramp.toml"), edition)];
  for (const { file, roff } of pages) put(root, `/usr/share/man/man${file.at(-1)}/${file}.gz`, gzipSync(roff));
}

/** Fills `root`. `prebuilds` names the folder of addons to keep. */
export function stage(
  root: string,
  tarball: string,
  arch: Architecture,
  prebuilds: string,
  node?: BundledNode,
): Staged {
  const home = join(root, HOME);
  fs.mkdirSync(home, { recursive: true });
  run("tar", "--extract", "--file", tarball, "--directory", home, "--strip-components=1");
  for (const folder of fs.readdirSync(join(home, "prebuilds"))) {
    if (folder !== prebuilds) fs.rmSync(join(home, "prebuilds", folder), { recursive: true });
  }
  copyDependencies(home);

  // The command runs on the Node that the package bundles or depends on, and ignores the user's PATH.
  const main = `${HOME}/dist/cli/main.js`;
  const interpreter = node ? `${HOME}/bin/node` : "/usr/bin/node";
  put(root, main, fs.readFileSync(join(root, main), "utf8").replace(" exec node ", ` exec ${interpreter} `));
  link(root, "/usr/bin/offramp", main);
  if (node) put(root, interpreter, fs.readFileSync(node.file), 0o755);
  if (node?.license) put(root, `${HOME}/bin/node.LICENSE`, fs.readFileSync(node.license));

  const launcher = fs.readdirSync(join(home, "prebuilds", prebuilds)).find((file) => file.startsWith("launcher-"))!;
  link(root, "/usr/sbin/offramp-launcher", `${HOME}/prebuilds/${prebuilds}/${launcher}`);

  const { version, description, author, engines } = JSON.parse(readSource("package.json")) as Manifest;
  put(root, "/usr/lib/sysusers.d/offramp.conf", readSource("packaging/systemd/sysusers.conf"));
  link(root, "/usr/share/doc/offramp", `${HOME}/docs`);
  addManPages(root, version);
  put(root, "/usr/share/bash-completion/completions/offramp", `${COMPLETIONS.bash(program)}\n`);
  put(root, "/usr/share/fish/vendor_completions.d/offramp.fish", `${COMPLETIONS.fish(program)}\n`);
  fs.mkdirSync(join(root, "/etc/offramp/tls"), { recursive: true });

  const lines = [`${description}.`, "This package has the agents of both sides, and the offramp command."];
  if (node) lines.push(`It includes Node.js ${node.version}.`);
  return {
    root,
    arch,
    node,
    // dpkg and rpm sort 1.0.0~rc.1 before 1.0.0, but not 1.0.0-rc.1.
    version: version.replace("-", "~"),
    summary: "Collectives on the Arm cores of a BlueField DPU",
    description: lines
      .join("\n")
      .replace(/(.{1,76})(?: |$)/gm, "$1\n")
      .replace(/\n+/g, "\n")
      .trim(),
    maintainer: author ?? "The Offramp authors",
    oldestNode: engines.node.replace(">=", ""),
  };
}

/** Links the staged files into a tree for one format, and adds those whose folders differ between distributions. */
export function layOut({ root }: Staged, format: string, folders: { units: string; zsh: string }): string {
  const tree = `${root}.${format}`;
  run("cp", "--archive", "--link", root, tree);
  for (const unit of fs.readdirSync(packagePath("packaging/systemd")).filter((file) => file.startsWith("offramp-"))) {
    put(tree, `${folders.units}/${unit}`, readSource("packaging/systemd", unit));
  }
  put(tree, `${folders.zsh}/_offramp`, `${COMPLETIONS.zsh(program)}\n`);
  return tree;
}

/** Makes the tree readable by all, whatever the builder's umask was. */
export const openToAll = (tree: string): void => void run("chmod", "-R", "u=rwX,go=rX", tree);
