// Every link in the manual, and every path of ours that a page or a comment names, leads somewhere.
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../../common/versions.js";

const SOURCES = ["agent-dpu", "agent-host", "cli", "clients", "common", "core", "packaging", "proto", "scripts"];

const filesIn = (folder: string, pattern: RegExp) =>
  readdirSync(packagePath(folder), { recursive: true, encoding: "utf8" })
    .filter((file) => pattern.test(file))
    .map((file) => join(folder, file));
const read = (file: string) => readFileSync(packagePath(file), "utf8");
const matches = (file: string, pattern: RegExp) => Array.from(read(file).matchAll(pattern), ([, match]) => match);

const pages = ["README.md", "CHANGELOG.md", ...filesIn("docs", /\.md$/)];

const anchorsOf = (page: string) =>
  matches(page, /^#+ (.*)/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

function exists(target: string): boolean {
  const [path, anchor] = target.split("#");
  return existsSync(packagePath(path)) && (!anchor || anchorsOf(path).includes(anchor));
}

test("links lead to files and headings that exist", () => {
  const links = pages.flatMap((page) =>
    matches(page, /\]\((?!https?:)([^)]+)\)/g).map((link) => ({
      page,
      target: link.startsWith("#") ? page + link : join(dirname(page), link),
    })),
  );
  expect(links.length).toBeGreaterThan(pages.length);
  expect(links.filter(({ target }) => !exists(target))).toEqual([]);
});

test("the README links to every page", () => {
  expect(filesIn("docs", /\.md$/).filter((page) => !read("README.md").includes(`(${page}`))).toEqual([]);
});

test("the paths that pages and source files name exist", () => {
  const sources = SOURCES.flatMap((folder) => filesIn(folder, /\.(ts|js|c|cc|h|py|proto|toml|service|sh|yml)$/));
  const path = new RegExp(
    `(?<![\\w./-])((?:${SOURCES.join("|")}|docs|test)/[\\w/.-]+\\.(?:md|ts|cc|c|h|py|toml))\\b`,
    "g",
  );
  const mentions = [...pages, ...sources].flatMap((file) => matches(file, path).map((target) => ({ file, target })));
  expect(mentions.length).toBeGreaterThan(pages.length);
  expect(mentions.filter(({ target }) => !exists(target))).toEqual([]);
});
