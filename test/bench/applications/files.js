import { createHash } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** Writes a file for each key, from a list of its lines. */
export function writeInputs(folder, files) {
  for (const [name, lines] of Object.entries(files)) writeFileSync(join(folder, name), `${lines.join("\n")}\n`);
}

/** Reads a file that a run wrote, and removes it, so that it cannot pass for the next run's. */
export function takeOutput(folder, name) {
  const bytes = readFileSync(join(folder, name));
  rmSync(join(folder, name));
  return bytes;
}

export const hashOutputs = (folder, ...names) =>
  names.map((name) => `${name} ${createHash("sha256").update(takeOutput(folder, name)).digest("hex")}`).join("\n");

/** The lines of `text` that match, of which there must be some. */
export function linesLike(pattern, text) {
  const lines = text.split("\n").filter((line) => pattern.test(line));
  if (lines.length === 0) throw new Error(`no line matches ${pattern} in:\n${text.slice(-2000)}`);
  return lines.join("\n");
}
