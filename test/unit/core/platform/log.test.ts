import { execFileSync } from "node:child_process";
import { closeSync, fstatSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../../../common/versions.js";

const WRITER = `
  import { readFileSync } from "node:fs";
  import { createLog } from "offramp-log";
  const log = createLog("debug");
  for (const [level, fields, message] of JSON.parse(readFileSync(0, "utf8"))) log[level](fields, message);
`.replace('"offramp-log"', JSON.stringify(packagePath("dist/core/platform/log.js")));

/** The lines that a process writes for `entries`. A file stands in for the journal's stream. */
function logged(entries, { journal }) {
  const folder = mkdtempSync(join(tmpdir(), "offramp-log-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const stderr = openSync(join(folder, "stderr"), "w");
  const { dev, ino } = fstatSync(stderr, { bigint: true });
  execFileSync(process.execPath, ["--input-type=module", "--eval", WRITER], {
    input: JSON.stringify(entries),
    stdio: ["pipe", "ignore", stderr],
    env: { JOURNAL_STREAM: `${dev}:${journal ? ino : ino + 1n}` },
  });
  closeSync(stderr);
  return readFileSync(join(folder, "stderr"), "utf8").split("\n").slice(0, -1);
}

test("the journal gets a priority and a readable line", () => {
  const entries = [
    ["debug", {}, "idle"],
    ["info", { address: "10.0.0.1:10000", ranks: [0, 2], cards: 1 }, "serving"],
    ["warn", { reason: 'no "route" a=b', name: "" }, "not paired"],
    ["error", {}, "failed"],
  ];
  expect(logged(entries, { journal: true })).toEqual([
    "<7>idle",
    "<6>serving address=10.0.0.1:10000 ranks=[0,2] cards=1",
    '<4>not paired reason="no \\"route\\" a=b" name=""',
    "<3>failed",
  ]);
});

test("any other stderr gets JSON, even with JOURNAL_STREAM inherited", () => {
  const [line] = logged([["warn", { group: "a\nb" }, "lost"]], { journal: false });
  expect(JSON.parse(line)).toEqual({ level: "warn", time: expect.any(String), group: "a\nb", msg: "lost" });
});

test("no text can start an entry of its own, or reach the terminal", () => {
  const piece = fc.constantFrom("\n", "\r", "\0", "\u001b[2J", "\u0085", "\u2028", "<0>", '"', "\\", " ", "a", "€");
  const texts = [...fc.sample(fc.string({ unit: piece }), { seed: 4, numRuns: 300 }), "€".repeat(60_000)];
  const entries = texts.map((text) => ["info", { group: text, nested: { [text]: text } }, `joined ${text}`]);
  const lines = logged(entries, { journal: true });
  expect(lines).toHaveLength(texts.length);
  for (const line of lines) {
    expect(line).toMatch(/^<6>joined [^\p{Cc}\p{Zl}]*$/u);
    expect(Buffer.byteLength(line)).toBeLessThan(48 * 1024);
  }
});
