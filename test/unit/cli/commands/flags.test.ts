import { expect, test } from "vitest";
import { decimal, duration, number, wholeNumber } from "../../../../cli/commands/flags.js";
import { offramp, useFolder } from "../../../support/cli.js";

const folder = useFolder();

test("numbers are taken up to both limits", () => {
  expect(["0", ".5", "600"].map(number(0, 600))).toEqual([0, 0.5, 600]);
  expect(["1", "65535"].map(wholeNumber(1, 65_535))).toEqual([1, 65_535]);
});

test.each(["", " ", "-1", "5s", "Infinity", "1e999"])("%j is not a number from 0 up", (text) => {
  expect(() => number(0)(text)).toThrow("Give a number from 0 up.");
});

test.each(["0", "1.5", "1e1", "11"])("%j is not a whole number from 1 to 10", (text) => {
  expect(() => wholeNumber(1, 10)(text)).toThrow("Give a whole number from 1 to 10.");
});

test("a time is in seconds unless it has a unit, in either case", () => {
  expect(["0.5", "90s", "15m", "2H", "365d"].map(duration(365))).toEqual([0.5, 90, 900, 7200, 31_536_000]);
});

test.each(["", "0", "h", "1w", "-1s", "366d"])("%j is not a time of up to 365 days", (text) => {
  expect(() => duration(365)(text)).toThrow("Give a time above 0 and up to 365d");
});

test.each(["0x10", "1e3", " 5"])("%j is not a decimal", (text) => {
  expect(() => decimal(0)(text)).toThrow("Give a number from 0 up.");
});

test("a token's lifetime needs its unit", () => {
  const { status, stderr } = offramp(["enroll", "token", "--dir", folder, "--ttl", "24"]);
  expect(status).not.toBe(0);
  expect(stderr).toContain("Write a time such as 30m, 24h or 7d.");
});
