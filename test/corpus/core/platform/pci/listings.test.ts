// Checks a folder of real listings against its INDEX.tsv, whose columns are file, role, generation and cards.
// Build first, and run: OFFRAMP_LSPCI_CORPUS=DIR npx vitest run --project corpus
import { execFileSync } from "node:child_process";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { decodeText } from "../../../../../core/platform/text.js";

const folder = process.env.OFFRAMP_LSPCI_CORPUS;
if (!folder) throw new Error("Set OFFRAMP_LSPCI_CORPUS to a folder of lspci listings with an INDEX.tsv.");

const index = decodeText(readFileSync(join(folder, "INDEX.tsv")))
  .split("\n")
  .filter((line) => line.trim())
  .slice(1)
  .map((line) => line.split("\t"));

test("the index covers every listing", () => {
  const listings = readdirSync(folder).filter((name) => name.endsWith(".txt"));
  expect(listings).not.toEqual([]);
  expect(index.map(([file]) => file)).toEqual(expect.arrayContaining(listings));
});

test.each(index)("%s is %s", (file, role, generation, cards) => {
  const args = ["dist/cli/main.js", "detect", "--json", "--lspci", join(folder, file)];
  const detection = JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8", timeout: 60_000 }));
  expect(detection.role).toBe(role);
  expect(detection.cards.map((card) => card.generation)).toEqual(Array(Number(cards)).fill(Number(generation)));
});
